//! Measurements of real repositories, which real git has made.

#![expect(clippy::unwrap_used, reason = "a failed step of a fixture fails its test")]

use std::{
    fs,
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use approvald_impact::{Bounds, measure};
use approvald_policy::Impact;
use tempfile::TempDir;

/// A repository at `work`, in which `a`, `b` and `src/c` are committed on `main`.
struct Project {
    _dir: TempDir,
    root: PathBuf,
    work: PathBuf,
}

impl Project {
    fn new(script: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let root = dir.path().canonicalize().unwrap();
        let project = Self { _dir: dir, work: root.join("work"), root };
        fs::create_dir(&project.work).unwrap();
        fs::create_dir(project.root.join("private")).unwrap();
        project
            .sh("git config --global user.name Ada; git config --global user.email a@example.com
            git init -qb main; mkdir src; echo 1 | tee a b src/c; git add .; git commit -qm one");
        project.sh(script);
        project
    }

    fn sh(&self, script: &str) -> String {
        let output = Command::new("sh")
            .args(["-ec", script])
            .current_dir(&self.work)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", &self.root)
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn bounds(&self, time: Duration) -> Bounds {
        let (private_dir, user_home) = (self.root.join("private"), self.root.clone());
        Bounds { private_dir, user_home, deadline: Instant::now() + time }
    }

    fn says(&self, impact: Impact) -> String {
        let found = measure(&[impact], &self.bounds(Duration::from_secs(60)));
        found.into_iter().map(|found| found.text).collect::<Vec<_>>().join(" | ")
    }

    fn delete(&self, names: &[&str]) -> Impact {
        let paths = names.iter().map(|name| self.work.join(name).components().collect()).collect();
        Impact::Delete { paths, recursive: true }
    }

    fn discard(&self, pathspecs: &[&str]) -> Impact {
        Impact::DiscardChanges { dir: self.work.clone(), pathspecs: owned(pathspecs), staged: true }
    }

    fn clean(&self, flags: &[&'static str], pathspecs: &[&str]) -> Impact {
        Impact::Clean { dir: self.work.clone(), flags: flags.into(), pathspecs: owned(pathspecs) }
    }

    fn push(&self, refspecs: &[&str]) -> Impact {
        Impact::ForcePush { dir: self.work.clone(), remote: None, refspecs: owned(refspecs) }
    }

    fn stash(&self, stash: Option<&str>) -> Impact {
        Impact::DropStash { dir: self.work.clone(), stash: stash.map(Into::into) }
    }

    fn branch(&self, branch: &str) -> Impact {
        Impact::DropBranch { dir: self.work.clone(), branch: branch.into() }
    }
}

fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.into()).collect()
}

const DIVERGED: &str = "git init -q --bare ../remote; git remote add origin ../remote
    for n in 2 3; do echo $n > a; git commit -qam $n; done; git push -qu origin main
    git reset -q --hard HEAD~2; echo 4 > b; git commit -qam 4";

#[test]
fn a_deletion_counts_what_git_could_not_bring_back() {
    let project = Project::new("echo 22 > b; echo 333 | tee src/new 'src/日本 [1]'");
    assert_eq!(
        project.says(project.delete(&["a", "b", "src", "src/c", "a", "missing"])),
        "deletes 5 files (15 B); 2 are not in git; 1 has uncommitted changes"
    );
    assert_eq!(
        project.says(project.delete(&["a", "src/c"])),
        "deletes 2 files (4 B); git has them all"
    );
    assert_eq!(
        project.says(project.delete(&["src/日本 [1]"])),
        "deletes 1 file (4 B); it is not in git"
    );
    assert_eq!(project.says(project.delete(&["missing"])), "deletes no file that exists now");
}

#[test]
fn a_deleted_link_is_not_followed() {
    let project = Project::new("ln -s src link");
    assert_eq!(project.says(project.delete(&["link"])), "deletes 1 file (3 B); it is not in git");
}

#[test]
fn git_is_no_comfort_when_it_goes_too_or_was_told_not_to_look() {
    let project = Project::new("git update-index --assume-unchanged a; echo 2 > a");
    assert_eq!(project.says(project.delete(&["a"])), "deletes 1 file (2 B)");
    for impact in [project.delete(&[""]), project.delete(&[".git", "b"])] {
        let said = project.says(impact);
        assert!(said.ends_with(&format!("deletes the git history of {}", project.work.display())));
        assert!(!said.contains("git has"), "{said}");
    }
}

#[test]
fn only_a_file_that_exists_is_overwritten() {
    let project = Project::new("echo 22 > b");
    let says = |name| project.says(Impact::Overwrite { path: project.work.join(name) });
    assert_eq!(says("b"), "overwrites b (3 B); it has uncommitted changes");
    assert_eq!(says("missing"), "");
}

#[test]
fn discarding_counts_changed_files_and_not_merely_touched_ones() {
    let project =
        Project::new("echo 22 > a; git add a; echo 22 > src/c; touch -t 200001010000 b new");
    assert_eq!(project.says(project.discard(&[])), "discards uncommitted changes in 2 files");
    assert_eq!(project.says(project.discard(&["src"])), "discards uncommitted changes in 1 file");
    assert!(project.says(project.discard(&["b"])).starts_with("discards nothing"));
    let unstaged =
        Impact::DiscardChanges { dir: project.work.clone(), pathspecs: vec![], staged: false };
    assert_eq!(project.says(unstaged), "discards uncommitted changes in 1 file");
}

#[test]
fn linked_work_trees_and_sha256_repositories_are_read() {
    let mut project = Project::new(
        "git worktree add -q ../linked; echo 22 > ../linked/a
        git init -q --object-format=sha256 ../new; cd ../new; echo 1 > x; git add x",
    );
    for name in ["linked", "new"] {
        project.work = project.root.join(name);
        assert_eq!(project.says(project.discard(&[])), "discards uncommitted changes in 1 file");
    }
}

#[test]
fn cleaning_names_the_files_that_git_clean_deletes() {
    let litter = "echo '*.o' > .git/info/exclude; echo out > ../ignore; mkdir new out nested
        git config --global core.excludesFile ~/ignore; git init -q nested
        touch x x.o src/y src/y.o new/z new/z.o out/w nested/v";
    let cases: [(&[&str], &[&str]); 7] = [
        (&[], &[]),
        (&["-d"], &[]),
        (&["-x"], &[]),
        (&["-d", "-x"], &[]),
        (&["-X"], &[]),
        (&["-d", "-X"], &[]),
        (&[], &["new"]),
    ];
    for (flags, pathspecs) in cases {
        let project = Project::new(litter);
        let found =
            measure(&[project.clean(flags, pathspecs)], &project.bounds(Duration::from_secs(60)));
        let mut named: Vec<_> = found[0].files.iter().map(|file| file.to_str().unwrap()).collect();
        named.sort_unstable();
        let list = "find \"$(pwd -P)\" -type f | sort";
        let gone = project.sh(&format!(
            "{list} > ../before; git clean -fq {} -- {}; {list} | comm -23 ../before -",
            flags.join(" "),
            pathspecs.join(" ")
        ));
        assert_eq!(named, gone.lines().collect::<Vec<_>>(), "{flags:?} {pathspecs:?}");
    }
}

#[test]
fn a_forced_push_counts_the_commits_that_only_the_remote_has() {
    let project = Project::new(&format!("{DIVERGED}; git pack-refs --all"));
    for refspecs in [&[][..], &["main"], &["HEAD"], &["HEAD:refs/heads/main"]] {
        let said = project.says(project.push(refspecs));
        assert_eq!(said, "overwrites 2 commits on origin/main, as last fetched");
    }
    assert!(project.says(project.push(&["origin/main:main"])).starts_with("overwrites no commit"));
    assert_eq!(project.says(project.push(&[":main"])), "deletes origin/main");
    assert!(project.says(project.push(&["main:other"])).contains("never been fetched"));
    assert!(project.says(project.push(&["--all:main"])).ends_with("could not be counted"));
}

#[test]
fn stashes_and_branches_count_what_nothing_else_holds() {
    let project = Project::new(
        "git branch merged; git switch -qc topic; echo 2 > a; git commit -qam two; git switch -q main
        echo 3 > a; git stash -q; echo 4 | tee a b new; git stash -qu",
    );
    assert_eq!(project.says(project.stash(None)), "drops 2 stashes");
    let newest = project.says(project.stash(Some("stash@{0}")));
    assert_eq!(newest, "drops stash@{0}, which holds changes to 3 files");
    assert_eq!(
        project.says(project.stash(Some("1"))),
        "drops stash@{1}, which holds changes to 1 file"
    );
    assert_eq!(
        project.says(project.branch("topic")),
        "topic holds 1 commit on no other branch or tag"
    );
    assert!(project.says(project.branch("merged")).starts_with("every commit of merged"));
}

#[test]
fn no_setting_hook_or_nested_repository_starts_a_program() {
    let project = Project::new(&format!(
        r#"{DIVERGED}; echo 5 > a; git stash -q
        git init -q sub; (cd sub; echo 1 > s; git add s; git commit -qm s)
        git -c advice.addEmbeddedRepo=false add sub; git commit -qm sub
        mark() {{ printf '#!/bin/sh\necho %s >> %s/ran; exec /bin/cat\n' "$1" "$HOME" > "$2"; chmod +x "$2"; }}
        for name in filter monitor included nested global transport pager; do mark $name ~/$name; done
        sed -i.bak 's/exec .*//' ~/monitor; mark hook .git/hooks/post-index-change
        printf 'a filter=own diff=own\nb filter=included\nsrc/c filter=global\n' > .git/info/attributes
        git config filter.own.clean ~/filter; git config diff.own.textconv ~/filter
        git config core.fsmonitor ~/monitor; git config core.pager ~/pager; git config pager.config true
        git config include.path ~/more; git config -f ~/more filter.included.clean ~/included
        git config --global filter.global.clean ~/global
        echo '* filter=own' > sub/.git/info/attributes; git -C sub config filter.own.clean ~/nested
        git config remote.origin.promisor true; git config remote.origin.url ssh://example.invalid/x
        git config core.sshCommand ~/transport; sed -i.bak 's/exec .*//' ~/transport
        echo 6 > a; touch -t 200001010000 b src/c sub/s; cp .git/index ../index"#
    ));
    let absent = "1234567890123456789012345678901234567890";
    let said = [
        project.discard(&[]),
        project.delete(&["a", "b", "src", "sub"]),
        project.clean(&["-d"], &[]),
        project.push(&["main", &format!("{absent}:main")]),
        project.stash(Some("stash@{0}")),
        project.branch("main"),
    ]
    .map(|impact| project.says(impact));
    assert_eq!(said[0], "discards uncommitted changes in 1 file");
    assert!(said[3].starts_with("overwrites 2 commits"), "{said:?}");
    assert_eq!(project.sh("cmp .git/index ../index; ls ../private; cat ../ran || true"), "");

    // The same questions, put to git in the ordinary way, start them.
    let ran = project.sh(&format!("git status >&2; git rev-list {absent} || true; sort -u ../ran"));
    assert_eq!(ran, "filter\nglobal\nhook\nincluded\nmonitor\nnested\ntransport\n");
}

#[test]
fn a_count_that_runs_out_of_time_never_passes_for_the_whole() {
    let project = Project::new("mkdir ../many; cd ../many; seq 3000 | xargs touch");
    let impact = [Impact::Delete { paths: vec![project.root.join("many")], recursive: true }];
    let mut cut_short = 0;
    for micros in (0..60).map(|step| step * 200) {
        let found = &measure(&impact, &project.bounds(Duration::from_micros(micros)))[0];
        match found.files.len() {
            0 => assert_eq!(found.text, "deletes files that could not be counted"),
            3000 => assert!(found.text.contains("3,000 files"), "{}", found.text),
            _ => {
                assert!(found.text.starts_with("deletes at least "), "{}", found.text);
                cut_short += 1;
            }
        }
    }
    assert!(cut_short > 0);
}

#[test]
fn a_repository_that_makes_git_hang_is_given_up_on() {
    let project = Project::new("rm .git/index; mkfifo .git/index");
    let found = measure(&[project.discard(&[])], &project.bounds(Duration::from_millis(500)));
    assert_eq!(found[0].text, "discards uncommitted changes; they could not be counted");
    let found = measure(&[project.delete(&["a"])], &project.bounds(Duration::from_secs(2)));
    assert_eq!(found[0].text, "deletes 1 file (2 B); what git has could not be checked");
}
