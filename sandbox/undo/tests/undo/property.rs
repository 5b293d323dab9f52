//! Random commands on random workspaces, with the person's edits in between, held to three claims:
//! what was said to be covered comes back exactly, nothing of the person's is reverted, and all
//! else that the command changed is named.
//!
//! `UNDO_SEEDS=100..900` plays other seeds.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use approvald_undo::{Error, Gap, Label, Promise, Retention, Scope};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::{
    git::git_state,
    project::{PLAIN, Project, label, noise},
};

const SEEDS: &str = "0..12";
const ROUNDS: usize = 6;
const FOLDERS: [&str; 9] =
    [".", ".", "src", "src/deep", "out", "ignored", "node_modules/p", "target", "target/debug"];
const NAMES: [&str; 7] = ["a.txt", "b.txt", "c d.txt", "é.rs", ".env", "app.db", "main.o"];
const GIT_LINES: [&str; 12] = [
    "git reset -q --hard",
    "git reset -q --hard HEAD~",
    "git clean -fdxq",
    "git checkout -q -- .",
    "git switch -qf side",
    "git stash -qu",
    "git stash clear",
    "git branch -D side",
    "git tag -d v1",
    "git rm -rqf src",
    "git commit -qa --amend -m Again",
    "git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now",
];

#[test]
fn undo_keeps_its_word() {
    let seeds = std::env::var("UNDO_SEEDS").unwrap_or_else(|_| SEEDS.into());
    let (first, end) = seeds.split_once("..").unwrap();
    let mut totals = Totals::default();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let mut game = Game::new(seed);
        (0..ROUNDS).for_each(|round| game.play(&format!("s{seed}r{round}"), &mut totals));
    }
    println!("{totals:?}");
    let Totals { restored, spared, named, refused, killed } = totals;
    assert!(
        [restored, spared, named, refused, killed].iter().all(|count| *count > 0),
        "{totals:?}"
    );
}

/// How often each claim was put to the test.
#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    restored: usize,
    spared: usize,
    named: usize,
    refused: usize,
    killed: usize,
}

/// What a path holds, as read with no help from the code under test.
#[derive(Clone, Eq, PartialEq)]
struct Held {
    /// Its kind too.
    mode: u32,
    bytes: Vec<u8>,
}

type Picture = BTreeMap<PathBuf, (Held, SystemTime)>;

fn held<'a>(picture: &'a Picture, path: &Path) -> Option<&'a Held> {
    picture.get(path).map(|(held, _)| held)
}

fn picture(dir: &Path) -> Picture {
    let mut all = Picture::new();
    for path in
        fs::read_dir(dir).unwrap().map(|it| it.unwrap().path()).filter(|it| !it.ends_with(".git"))
    {
        let found = path.symlink_metadata().unwrap();
        let bytes = match fs::read_link(&path) {
            Ok(target) => target.into_os_string().into_encoded_bytes(),
            Err(_) if found.is_dir() => {
                all.extend(picture(&path));
                Vec::new()
            }
            Err(_) => fs::read(&path).unwrap(),
        };
        all.insert(path, (Held { mode: found.mode(), bytes }, found.modified().unwrap()));
    }
    all
}

struct Game {
    project: Project,
    random: StdRng,
    /// What has happened, for the message of a failure.
    story: Vec<String>,
}

impl Game {
    fn new(seed: u64) -> Self {
        let project =
            Project::committed(&[("Cargo.toml", ""), (".gitignore", "ignored\nout\n.env\n")]);
        let project = project.frugal().limited(|limits| {
            match seed % 4 {
                0 => {}
                1 => limits.always_walked = 0,
                // The watcher overflows.
                2 => (limits.always_walked, limits.reported_changes) = (0, 3),
                // It runs out of watches, at once or once there are more folders.
                _ => (limits.always_walked, limits.watches) = (0, 6),
            }
            // The disk is nearly full.
            if seed.is_multiple_of(3) {
                limits.room = 120_000;
            }
        });
        let mut game = Self { project, random: StdRng::seed_from_u64(seed), story: Vec::new() };
        for line in [
            "git add -f .; git commit -qm One; git branch side; git tag v1",
            "git add .; git commit -qm Two",
            "git stash -q",
            "git add src",
        ] {
            (0..5).for_each(|_| game.edit());
            game.project.sh(&format!("({line}) >/dev/null 2>&1 || true"));
        }
        game
    }

    fn any_name(&mut self) -> PathBuf {
        let folder = FOLDERS.choose(&mut self.random).unwrap();
        self.project
            .path(folder)
            .join(NAMES.choose(&mut self.random).unwrap())
            .components()
            .collect()
    }

    fn any_present(&mut self) -> PathBuf {
        let paths: Vec<_> = picture(&self.project.root).into_keys().collect();
        paths.choose(&mut self.random).cloned().unwrap_or_else(|| self.any_name())
    }

    fn any_content(&mut self) -> Vec<u8> {
        match self.random.random_range(0..12) {
            0 => noise(self.random.random(), 150_000),
            1 => noise(self.random.random(), 70_000),
            2 => Vec::new(),
            _ => format!("line {}\r\n", self.random.random_range(1000..10_000)).into(),
        }
    }

    /// The person saves a file, unless something that is no plain file is in its place.
    fn edit(&mut self) {
        let path = if self.random.random_bool(0.7) { self.any_name() } else { self.any_present() };
        let content = self.any_content();
        let is_plain = path.ancestors().all(|it| !it.is_symlink());
        if is_plain
            && fs::create_dir_all(path.parent().unwrap()).is_ok()
            && fs::write(&path, content).is_ok()
        {
            self.story.push(format!("the person writes {}", self.project.name(&path)));
        }
    }

    /// A line that destroys something, with the paths that it deletes and those that it writes.
    fn any_destruction(&mut self) -> (String, Vec<PathBuf>, Vec<PathBuf>) {
        let [old, new] = [self.any_present(), self.any_name()];
        let [from, to] = [&old, &new].map(|path| format!("'{}'", self.project.name(path)));
        let is_plain = old.is_file() && !old.is_symlink();
        let is_free = new.symlink_metadata().is_err() && new.ancestors().all(|it| !it.is_symlink());
        match self.random.random_range(0..9) {
            0 if is_plain => (format!("echo more >> {from}"), vec![], vec![old]),
            1 if is_plain => (format!(": > {from}"), vec![], vec![old]),
            2 if is_plain => (format!("chmod 751 {from}"), vec![], vec![old]),
            3 if is_free => (format!("mv {from} {to}"), vec![old, new], vec![]),
            4 => (format!("rm -rf {from}; ln -s nowhere {from}"), vec![old], vec![]),
            5 => (
                format!("rm -rf {from}; mkdir {from}; echo inner > {from}/a.txt"),
                vec![old],
                vec![],
            ),
            6 if is_plain && is_free => (format!("ln {from} {to}"), vec![new], vec![]),
            _ => (format!("rm -rf {from}"), vec![old], vec![]),
        }
    }

    /// A command, its scope, and the paths that it touches if it is confined.
    fn any_command(&mut self) -> (String, Scope, Vec<PathBuf>) {
        let root = self.project.root.clone();
        let (line, deleted, written) = self.any_destruction();
        match self.random.random_range(0..3) {
            0 => {
                let line = GIT_LINES.choose(&mut self.random).unwrap().to_string();
                (
                    line,
                    Scope { promise: Promise::Everything, ..Scope::unconfined(&root) },
                    Vec::new(),
                )
            }
            1 => (line, Scope { deleted, written, ..self.project.deleting(&[]) }, Vec::new()),
            _ => (line, Scope::confined(&root), [deleted, written].concat()),
        }
    }

    fn play(&mut self, id: &str, totals: &mut Totals) {
        (0..self.random.random_range(0..5)).for_each(|_| self.edit());
        if self.random.random_bool(0.2) {
            self.project.store.tend(Retention { records: 1, ..Retention::default() }, true).ok();
        }
        let (line, scope, touched) = self.any_command();
        let before = picture(&self.project.root);
        let git_before = git_state(&self.project);
        let mut coverage = self.project.store.coverage(scope.clone());
        let said: BTreeMap<_, _> =
            before.keys().map(|path| (path.clone(), coverage.gap(path))).collect();
        self.story
            .push(format!("{id}: {line}, whole: {}, confined: {}", scope.whole, scope.confined));

        let snapshot = match self.project.store.begin(label(id), &scope) {
            Err(Error::NoRoom(_)) => return totals.refused += 1,
            taken => taken.unwrap(),
        };
        // The sandbox would stop the command, and a card would tell of a gap.
        let overlaps =
            |path: &PathBuf| touched.iter().any(|it| it.starts_with(path) || path.starts_with(it));
        if snapshot.inventory.read_only.iter().any(|(path, _)| overlaps(path))
            || !snapshot.gaps.is_empty()
        {
            return self.project.store.discard(id).unwrap();
        }
        self.project.sh(&format!("({line}) >/dev/null 2>&1 || true"));
        let is_killed = self.random.random_bool(0.15);
        if is_killed || self.random.random_bool(0.15) {
            self.story.push(format!("the daemon restarts, the end is lost: {is_killed}"));
            self.project.restart();
        }
        if is_killed {
            totals.killed += 1;
        } else {
            self.project.store.finish(id).unwrap();
        }
        let after = picture(&self.project.root);
        (0..self.random.random_range(0..3)).for_each(|_| self.edit());
        let edited = picture(&self.project.root);

        let mut left = BTreeSet::new();
        let store = self.project.other_process();
        if let Ok(record) = store.find(id) {
            let plan = store.plan(vec![record], PLAIN).unwrap();
            let steps = match store.undo(&plan, Label::new(&format!("undo-{id}"), "", "undo")) {
                Err(Error::NoRoom(_)) => {
                    assert!(picture(&self.project.root) == edited, "{:#?}", self.story);
                    return totals.refused += 1;
                }
                done => done.unwrap(),
            };
            self.story.push(format!("undo leaves {:?}", self.project.left(steps.clone())));
            left.extend(
                steps
                    .iter()
                    .filter(|it| it.obstacle.is_some())
                    .filter_map(|it| it.item.path().cloned()),
            );
        }
        let round = Round { before, after, edited, said, left, is_killed };
        round.check(&picture(&self.project.root), totals, &self.story);
        // A new stash stays, like a new file.
        if !is_killed && line != "git stash -qu" {
            assert_eq!(git_state(&self.project), git_before, "{:#?}", self.story);
        }
    }
}

/// One command, from before it to just before its undo.
struct Round {
    before: Picture,
    after: Picture,
    edited: Picture,
    /// What a card would have said of each path.
    said: BTreeMap<PathBuf, Option<Gap>>,
    /// The paths that undo named as left.
    left: BTreeSet<PathBuf>,
    is_killed: bool,
}

impl Round {
    fn check(&self, now: &Picture, totals: &mut Totals, story: &[String]) {
        let Self { before, after, edited, said, left, is_killed } = self;
        let paths: BTreeSet<_> = before.keys().chain(edited.keys()).chain(now.keys()).collect();
        let is_persons = |path: &Path| held(after, path) != held(edited, path);
        let is_folder = |it: Option<&Held>| it.is_some_and(|it| it.mode & 0o170_000 == 0o040_000);
        for path in paths {
            let [was, became, is] = [before, after, now].map(|it| held(it, path));
            let fail = |claim: &str| format!("{}: {claim}\n{story:#?}", path.display());
            let is_derived = said.get(path) == Some(&Some(Gap::Derived));
            if is_persons(path) || was == became {
                // What a tool made goes with the folder that it lies in.
                let went_with_folder = is.is_none() && was.is_none() && !is_persons(path);
                let is_tools = is.is_none() && path.extension().is_some_and(|it| it == "o");
                let is_same_again = is == was && was != became && is_folder(was);
                assert!(
                    is == held(edited, path) || went_with_folder || is_tools || is_same_again,
                    "{}",
                    fail("it was not the command's")
                );
                totals.spared += usize::from(is_persons(path));
                continue;
            }
            if was.is_none() || is_derived {
                continue;
            }
            if is == was {
                let is_remade = is_folder(was);
                assert!(
                    is_remade || now[path].1 == before[path].1,
                    "{}",
                    fail("its time is not back")
                );
                totals.restored += 1;
                continue;
            }
            // Folders that hold only what a tool made are named at their top, or not at all.
            let holds_own = said.iter().any(|(it, gap)| {
                it.starts_with(path) && gap.is_none() && !is_folder(held(before, it))
            });
            if is_folder(was) && !holds_own {
                continue;
            }
            let is_entangled = edited.keys().any(|other| {
                let blocks = |top: &Path| {
                    held(after, top).is_some()
                        && is_folder(held(after, top)) != is_folder(held(before, top))
                };
                is_persons(other)
                    && (other.starts_with(path)
                        || path
                            .ancestors()
                            .any(|top| other.starts_with(top) && (top == other || blocks(top))))
            });
            let is_unknown = *is_killed
                && path
                    .ancestors()
                    .any(|it| held(after, it).is_some() && held(after, it) != held(before, it));
            assert!(
                said[path].is_some() || is_entangled || is_unknown,
                "{}",
                fail("it was said to be covered")
            );
            assert!(
                left.contains(path) || said[path] == Some(Gap::NotInScope),
                "{}",
                fail("it is not named")
            );
            totals.named += 1;
        }
    }
}
