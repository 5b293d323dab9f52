//! A layout as the text of a Seatbelt profile.

use std::path::{Path, PathBuf};

use crate::layout::{Access, Layout};

const BASE: &str = include_str!("base.sb");

const READ: &str = "allow file-read* file-test-existence";
const WRITE: &str = "allow file-read* file-test-existence file-write*";
/// Tools take "not permitted" for a fault, where a missing file is none.
const ABSENT: &str = "deny file-read* file-test-existence file-write* (with errno ENOENT)";

/// The ports of the machine's one loopback that confined code can connect to.
pub(super) struct Ports<'a> {
    /// Those that the person has opened.
    pub opened: &'a [u16],
    /// Those on which other programs listen. If they are known, all the rest are open, so that a test
    /// reaches its own server.
    pub taken: Option<Vec<u16>>,
}

/// A profile. No path is ever part of its text.
pub(super) struct Profile {
    pub text: String,
    /// The values of the parameters `P0`, `P1` and so on.
    pub paths: Vec<PathBuf>,
}

impl Profile {
    pub fn new(layout: &Layout, ports: &Ports<'_>) -> Self {
        let mut profile = Self { text: BASE.into(), paths: Vec::new() };
        profile.add_files(layout);
        profile.add_sockets(layout);
        profile.add_ports(layout, ports);
        profile
    }

    /// A filter for `path`. `reach` is `literal` or `subpath`.
    fn filter(&mut self, reach: &str, path: &Path) -> String {
        self.paths.push(path.to_owned());
        format!("({reach} (param \"P{}\"))", self.paths.len() - 1)
    }

    fn add(&mut self, rule: &str, reach: &str, path: &Path) {
        let filter = self.filter(reach, path);
        self.text += &format!("({rule} {filter})\n");
    }

    fn add_files(&mut self, layout: &Layout) {
        for (path, access) in &layout.rules {
            match access {
                Access::Write => self.add(WRITE, "subpath", path),
                Access::Read
                | Access::Cache
                | Access::Sockets
                | Access::Link(_)
                | Access::Draft(_) => {
                    self.add(READ, "subpath", path);
                    self.add("deny file-write*", "subpath", path);
                }
                Access::Scratch | Access::Hidden | Access::Redirected(_) => {
                    self.add(ABSENT, "subpath", path)
                }
                Access::Replaced(stand_in) if *stand_in != layout.stand_ins.unreadable() => {
                    self.add(ABSENT, "subpath", path);
                }
                // It is seen to exist, so that no tool goes on as if there were none.
                Access::Locked | Access::Replaced(_) => {
                    self.add("deny file-read-data file-write*", "subpath", path);
                }
            }
        }
        // Rules go by path, so a folder above one must keep its name.
        for (top, _) in layout.rules.iter().filter(|(_, access)| **access == Access::Write) {
            for pinned in layout.pins(top).into_iter().chain([top.as_path()]) {
                self.add("deny file-write-unlink", "literal", pinned);
            }
        }
        // Resolving a path takes a look at each folder above it.
        let shown = layout.rules.keys().filter(|path| layout.shows(path));
        let mut above: Vec<_> = shown.flat_map(|path| path.ancestors()).collect();
        above.retain(|dir| !layout.shows(dir));
        above.sort_unstable();
        above.dedup();
        for dir in above {
            self.add("allow file-read-metadata file-test-existence", "literal", dir);
        }
    }

    fn add_sockets(&mut self, layout: &Layout) {
        let to_supervisor = layout.rules.iter().filter(|(_, access)| **access == Access::Sockets);
        for dir in to_supervisor.map(|(dir, _)| dir).chain(&layout.own_temp_dir) {
            let filter = self.filter("subpath", dir);
            self.text += &format!("(allow network-outbound (remote unix-socket {filter}))\n");
        }
        if let Some(dir) = &layout.own_temp_dir {
            let filter = self.filter("subpath", dir);
            self.text +=
                &format!("(allow network-bind network-inbound (local unix-socket {filter}))\n");
        }
    }

    /// UDP stays shut, because a resolver on the loopback would lead out.
    fn add_ports(&mut self, layout: &Layout, ports: &Ports<'_>) {
        let mut add = |verdict: &str, port: &dyn std::fmt::Display| {
            self.text +=
                &format!("({verdict} network-outbound (remote tcp \"localhost:{port}\"))\n");
        };
        if let Some(taken) = &ports.taken {
            add("allow", &"*");
            taken.iter().for_each(|port| add("deny", port));
        }
        ports.opened.iter().chain(&layout.gateway_port).for_each(|port| add("allow", port));
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    const NO_PORTS: Ports<'static> = Ports { opened: &[], taken: None };

    /// Reads the text as Seatbelt would: the last rule for this operation and path decides.
    fn allows(profile: &Profile, operation: &str, path: &Path) -> bool {
        let decides = |line: &str| {
            let (rule, number) = line.split_once(" (param \"P")?;
            let place = &profile.paths[number.split('"').next()?.parse::<usize>().ok()?];
            let reaches =
                if rule.ends_with("literal") { path == place } else { path.starts_with(place) };
            let names = |word: &str| {
                word == operation
                    || word.strip_suffix('*').is_some_and(|it| operation.starts_with(it))
            };
            (reaches && rule.split(' ').any(names)).then(|| rule.starts_with("(allow"))
        };
        profile.text.lines().rev().find_map(decides).unwrap_or(!operation.starts_with("file-write"))
    }

    #[test]
    fn the_text_allows_what_the_layout_does_and_no_more() {
        let mut random = StdRng::seed_from_u64(1);
        let names = ["a", "a b", "a.b", "b\"))(allow default)"];
        let path = |random: &mut StdRng| {
            let parts = (0..random.random_range(1..5)).map(|_| names[random.random_range(0..4)]);
            Path::new("/Users").join(parts.collect::<PathBuf>())
        };
        for _ in 0..300 {
            let mut layout = Layout::default();
            let kinds = [
                Access::Read,
                Access::Write,
                Access::Hidden,
                Access::Scratch,
                Access::Locked,
                Access::Replaced(layout.stand_ins.unreadable()),
            ];
            for _ in 0..12 {
                layout.set(path(&mut random), kinds[random.random_range(0..6)].clone());
            }
            let profile = Profile::new(&layout, &NO_PORTS);
            assert!(!profile.text.contains("Users") && !profile.text.contains("allow default"));
            for _ in 0..50 {
                let path = path(&mut random);
                let can = |operation| allows(&profile, operation, &path);
                assert_eq!(can("file-read-data"), layout.shows(&path), "{path:?} {layout:?}");
                assert_eq!(can("file-write-data"), layout.lets_write(&path), "{path:?} {layout:?}");
                assert!(can("file-test-existence") || !layout.shows(&path), "{path:?} {layout:?}");
            }
        }
    }

    #[test]
    fn a_folder_above_what_is_protected_cannot_be_renamed() {
        let mut layout = Layout::default();
        layout.set("/w", Access::Write);
        layout.set("/w/pkg/.git", Access::Read);
        let profile = Profile::new(&layout, &NO_PORTS);
        let can_move = |path: &str| allows(&profile, "file-write-unlink", path.as_ref());
        assert_eq!(
            ["/w", "/w/pkg", "/w/pkg/.git", "/w/pkg/a"].map(can_move),
            [false, false, false, true]
        );
    }

    #[test]
    fn other_programs_ports_are_shut_unless_opened() {
        let rules = |taken| {
            let profile = Profile::new(&Layout::default(), &Ports { opened: &[5432], taken });
            let lines = profile.text.lines().filter(|line| line.contains("network-outbound"));
            lines
                .map(|line| line.replace("network-outbound (remote tcp \"localhost:", ""))
                .collect::<String>()
        };
        assert_eq!(rules(None), "(allow 5432\"))");
        let expected = "(allow *\"))(deny 5432\"))(deny 6379\"))(allow 5432\"))";
        assert_eq!(rules(Some(vec![5432, 6379])), expected);
    }
}
