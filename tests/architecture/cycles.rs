//! Finds the cycles among a crate's modules.
//!
//! Among sibling modules, A depends on B when any code under A names B, or names an item that an
//! ancestor of A imports from B. A child may use what its parent's own file defines.

use std::{collections::BTreeMap, fmt::Write, fs};

use petgraph::{algo::tarjan_scc, graphmap::DiGraphMap};

use crate::source::{Crate, Mention, Segments};

/// Glob imports may lead in a circle, so a name is followed through only this many imports.
const MAX_IMPORTS: usize = 6;
const LINES_PER_EDGE: usize = 4;

/// Describes each cycle, with the lines that make it.
pub fn find(krate: &Crate) -> Vec<String> {
    let mut edges: BTreeMap<(Segments, Segments), Vec<&Mention>> = BTreeMap::new();
    for (user, module) in &krate.modules {
        for mention in &module.mentions {
            for used in modules_named(krate, user, mention) {
                // The edge runs between the two ancestors that are siblings.
                if let Some(depth) = user.iter().zip(&used).position(|(one, other)| one != other) {
                    let edge = (user[..=depth].to_vec(), used[..=depth].to_vec());
                    edges.entry(edge).or_default().push(mention);
                }
            }
        }
    }

    let graph: DiGraphMap<&Segments, ()> = edges.keys().map(|(from, to)| (from, to)).collect();
    let mut cycles = Vec::new();
    for mut members in tarjan_scc(&graph).into_iter().filter(|members| members.len() > 1) {
        members.sort();
        let names: Vec<String> = members.iter().map(|member| member.join("::")).collect();
        let mut text = format!("cycle of {}\n", names.join(", "));
        for ((from, to), mentions) in &edges {
            if members.contains(&from) && members.contains(&to) {
                writeln!(text, "  {} -> {}", from.join("::"), to.join("::")).unwrap();
                for mention in mentions.iter().take(LINES_PER_EDGE) {
                    writeln!(text, "      {mention}").unwrap();
                }
            }
        }
        cycles.push(text);
    }
    cycles
}

/// The modules that `mention`, which stands in the module `user`, leads to.
fn modules_named(krate: &Crate, user: &Segments, mention: &Mention) -> Vec<Segments> {
    let resolver = Resolver { krate, user };
    match mention.path.as_slice() {
        // A lone name is a variable, an item of this module, or an import, which is counted where
        // it is imported. Only a glob can bring it in unseen.
        [name] if !mention.is_use => {
            let found = resolver.through_globs(user, name, MAX_IMPORTS);
            found.into_iter().filter(|module| module.last() != Some(name)).collect()
        }
        path => resolver.resolve(user, path, MAX_IMPORTS),
    }
}

struct Resolver<'a> {
    krate: &'a Crate,
    user: &'a Segments,
}

impl Resolver<'_> {
    /// Follows `path` from `module` until it leaves the user's ancestors, or ends. There can be
    /// several results, because platforms may import one name from different modules.
    fn resolve(&self, module: &Segments, path: &[String], imports_left: usize) -> Vec<Segments> {
        let Some((first, rest)) = path.split_first().filter(|_| self.user.starts_with(module))
        else {
            return vec![module.clone()];
        };
        let next = match first.as_str() {
            "crate" => vec![Vec::new()],
            "self" => vec![module.clone()],
            "super" => module.split_last().map(|(_, parent)| parent.to_vec()).into_iter().collect(),
            name => self.look_up(module, name, imports_left),
        };
        next.iter().flat_map(|module| self.resolve(module, rest, imports_left)).collect()
    }

    /// The module that `name` is in the scope of `module`, or the one that it is imported from.
    fn look_up(&self, module: &Segments, name: &str, imports_left: usize) -> Vec<Segments> {
        let child = [module.as_slice(), &[name.to_owned()]].concat();
        if self.krate.modules.contains_key(&child) {
            return vec![child];
        }
        let Some(imports_left) = imports_left.checked_sub(1) else { return Vec::new() };
        let imports = self.krate.modules[module].imports.iter();
        let mut found = self.through_globs(module, name, imports_left);
        for (_, path) in imports.filter(|(local_name, _)| local_name == name) {
            found.extend(self.resolve(module, path, imports_left));
        }
        found
    }

    fn through_globs(&self, module: &Segments, name: &str, imports_left: usize) -> Vec<Segments> {
        let mut found = Vec::new();
        for glob in &self.krate.modules[module].globs {
            for source in self.resolve(module, glob, imports_left) {
                let scope = &self.krate.modules[&source];
                if self.user.starts_with(&source) {
                    found.extend(self.look_up(&source, name, imports_left));
                } else if scope.defined.iter().any(|defined| defined == name)
                    || scope.imports.iter().any(|(imported, _)| imported == name)
                {
                    found.push(source);
                }
            }
        }
        found
    }
}

/// The first line of each cycle's description, in a crate whose root file holds `source`.
fn cycles_in(source: &str) -> Vec<String> {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path().join("lib.rs");
    fs::write(&root, source).unwrap();
    find(&Crate::read(&root)).iter().map(|cycle| cycle.lines().next().unwrap().into()).collect()
}

#[test]
fn a_cycle_is_found_however_the_path_is_written() {
    let ways_to_name_a = [
        "use crate::a::A;",
        "use super::{a::{self as other}};",
        "use crate::a::*;",
        "fn f() -> Vec<crate::a::A> {}",
        "fn f() { println!(\"{:?}\", (1, super::a::A)); }",
        "#[arg(value_parser = crate::a::A)] struct S;",
        "mod deep { use super::super::a::A; }",
        "use crate::Renamed;",
        "use crate::Globbed;",
        "use super::*; fn f(_: Renamed) {}",
        "#[cfg(target_os = \"macos\")] use crate::a::A;",
    ];
    for code in ways_to_name_a {
        let source = format!(
            "pub use a::{{A as Renamed, *}};
             mod a {{ use crate::b::B; pub struct A; pub struct Globbed; }}
             mod b {{ pub struct B; {code} }}"
        );
        assert_eq!(cycles_in(&source), ["cycle of a, b"], "{code}");
    }
}

#[test]
fn a_long_cycle_is_found_below_the_root() {
    let source = "mod top {
        mod a { use super::b::B; }
        mod b { use crate::top::c::C; }
        mod c { use crate::top; fn f() { top::a::f() } }
        mod bystander { use super::a::A; }
    }";
    assert_eq!(cycles_in(source), ["cycle of top::a, top::b, top::c"]);
}

#[test]
fn tests_and_a_parents_own_items_make_no_cycle() {
    let source = "
        pub struct Error(a::A);
        mod a { use crate::{Error, b::B}; }
        mod b {
            use super::*;
            fn f(a: Error) { drop(a) }
            #[cfg(test)] mod tests { use crate::a::A; }
            impl B { #[cfg(test)] fn sample() -> crate::a::A {} }
        }";
    assert!(cycles_in(source).is_empty());
}

#[test]
fn a_cycle_across_files_is_printed_with_its_lines() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("b")).unwrap();
    for (file, source) in [
        ("lib.rs", "mod a; mod b;"),
        ("a.rs", "\n\nuse crate::b::B;"),
        ("b/mod.rs", "#[cfg_attr(unix, path = \"unix.rs\")] mod system;"),
        ("b/unix.rs", "\nuse crate::a::A;"),
    ] {
        fs::write(dir.path().join(file), source).unwrap();
    }
    let [cycle] = find(&Crate::read(&dir.path().join("lib.rs"))).try_into().unwrap();
    assert!(cycle.contains("a.rs:3: crate::b::B"), "{cycle}");
    assert!(cycle.contains("b/unix.rs:2: crate::a::A"), "{cycle}");
}
