//! The index and the refs, and content that git holds.

use std::fs;

use approvald_undo::{Gap, Obstacle, Options, Scope};

use crate::project::{PLAIN, Project, REMOVE_NEW};

const DROP_UNREACHABLE: &str = "git reflog expire --expire=now --all; git gc -q --prune=now";

/// All that git and the files say.
pub fn git_state(project: &Project) -> String {
    project.sh(
        "git for-each-ref refs/heads refs/tags; git symbolic-ref -q HEAD || git rev-parse HEAD
         git stash list --format='%H %gs'; git ls-files --stage
         git fsck --connectivity-only --no-dangling",
    )
}

fn busy_repository() -> Project {
    let project = Project::committed(&[("a", "1"), ("b", "1")]);
    project.sh("git tag -am Release v1; git switch -qc side; echo side > a; git commit -qam Side
         git switch -q main; echo main > a; git commit -qam Main
         for n in 1 2 3; do echo stashed $n > b; git stash -qm \"number $n\"; done");
    project
}

#[test]
fn whatever_git_takes_away_comes_back_even_after_a_collection() {
    let lines = [
        "git reset -q --hard HEAD~",
        "git branch -D side; git tag -d v1",
        "git stash clear",
        "git stash -q",
        "git commit -q --amend -m Other",
        "git checkout -qf --detach side",
        "git reset -q --hard; git merge side || true",
        "git reset -q --hard; git rebase side || true",
        "rm -rf .git a; exit",
    ];
    for line in lines {
        let project = busy_repository();
        project.sh("echo only staged > b; git add b; echo unstaged > b");
        let state = || git_state(&project) + &project.sh("git status; git show :b; cat a b");
        let before = state();
        project.unconfined("c", &format!("{line}; {DROP_UNREACHABLE}"));
        assert!(project.store.find("c").unwrap().is_lossy, "{line}");
        // Hooks and reflogs are saved only for a command that names `.git`.
        let rest = (".git".to_owned(), Obstacle::NeverSaved(Gap::Repository));
        let left = Vec::from_iter(Some(rest).filter(|_| line.starts_with("rm")));
        assert_eq!(project.undo("c", REMOVE_NEW), left, "{line}");
        assert_eq!(state(), before, "{line}");
    }
}

#[test]
fn a_deleted_branch_comes_back_after_the_person_has_collected_the_garbage() {
    let project = busy_repository();
    project.unconfined("c", "git branch -D side");
    project.sh(DROP_UNREACHABLE);
    project.store.tend(Default::default(), true).unwrap();
    assert_eq!(project.undo("c", PLAIN), []);
    assert_eq!(project.sh("git show side:a"), "side\n");
}

#[test]
fn a_commit_is_no_loss_and_work_that_was_only_staged_is() {
    let project = Project::committed(&[("a", "1")]);
    project.write("a", "2");
    project.unconfined("commit", "git commit -qam Two");
    project.sh("printf staged > a; git add a; printf 2 > a");
    project.unconfined("reset", "git reset -q --hard");
    assert_eq!(
        ["commit", "reset"].map(|id| project.store.find(id).unwrap().is_lossy),
        [false, true]
    );
    assert_eq!(project.undo("reset", Options { paths: vec![project.path("a")], ..PLAIN }), []);
    assert_eq!(project.sh("git show :a"), "staged");
}

#[test]
fn what_the_person_has_since_committed_or_staged_stays() {
    let project = busy_repository();
    project.unconfined("c", "git reset -q --hard HEAD~");
    project.sh("echo later > c; git add c; git commit -qm Later; echo mine > b; git add b");
    assert_eq!(project.undo("c", PLAIN), [("Branch(\"main\")".into(), Obstacle::EditedSince)]);
    assert_eq!(project.sh("git log -1 --format=%s; git show :b"), "Later\nmine\n");
}

#[test]
fn an_ignored_secret_that_a_switch_overwrote_comes_back() {
    let project = Project::committed(&[(".env", "placeholder")]);
    project.sh(
        "git branch old; git rm -q .env; echo .env > .gitignore; git add .; git commit -qm Ignore",
    );
    project.write(".env", "mine");
    project.unconfined("c", "git switch -q old");
    assert_eq!(project.undo("c", PLAIN), []);
    assert_eq!(project.sh("git branch --show-current; git status --short; cat .env"), "main\nmine");
}

#[test]
fn a_repository_that_is_deleted_by_name_comes_back_whole() {
    let project = busy_repository();
    let before = git_state(&project) + &project.sh("git reflog");
    project
        .command_in(&project.deleting(&[".git", "a"]), "c", || drop(project.sh("rm -rf .git a")));
    assert_eq!(project.undo("c", PLAIN), []);
    assert_eq!(git_state(&project) + &project.sh("git reflog"), before);
}

#[test]
fn a_removed_work_tree_comes_back_with_its_index_and_its_commits() {
    for (name, is_alone) in [("linked", false), ("linked", true), ("project/inner", false)] {
        let project = Project::committed(&[("a", "1"), ("b", "1")]);
        project.sh("git branch side");
        let tree = project.home.join(name);
        let dir = tree.display();
        project.sh(&format!(
            "git worktree add -q --detach {dir}; cd {dir}; echo 2 > a; git commit -qam Detached
             echo only staged > b; git add b; echo unstaged > b; echo new > c"
        ));
        let inside = format!(
            "git worktree list; cd {dir}; git --no-optional-locks status
             git show HEAD:a :b; cat b c"
        );
        let state = || git_state(&project) + &project.sh(&inside);
        let before = state();
        let mut scope = Scope { deleted: vec![tree.clone()], ..Scope::unconfined(&tree) };
        let mut line = format!("git worktree remove --force {dir}");
        if is_alone {
            line += "; git branch -D side";
        } else {
            scope.work_trees.insert(0, project.root.clone());
        }
        project.command_in(&scope, "c", || drop(project.sh(&line)));
        project.sh(DROP_UNREACHABLE);
        project.store.tend(Default::default(), true).unwrap();
        assert_eq!(project.undo("c", PLAIN), [], "{name}");
        assert_eq!(state(), before, "{name}");
        assert_eq!(project.undo("un-c", PLAIN), [], "{name}");
        assert_eq!(project.sh("git worktree list").lines().count(), 1);
    }
}

#[test]
fn content_that_git_has_dropped_is_copied_before_the_next_command() {
    for line in
        ["rm -rf .git", "git checkout -q --orphan new; git rm -q --cached a; git branch -qD main"]
    {
        let project = Project::committed(&[("a", "only here")]).watched();
        project.command("earlier", || ());
        project.sh(&format!("{line}; test ! -e .git || {{ {DROP_UNREACHABLE}; }}"));
        project.command("c", || project.remove("a"));
        assert_eq!(project.undo("c", PLAIN), [], "{line}");
        assert_eq!(project.read("a"), "only here");
    }
}

/// There are so many files that the index is believed where it can be.
#[test]
fn a_file_comes_back_as_it_was_and_not_as_git_stores_it() {
    let settings = [
        "git config core.autocrlf true",
        "sleep .05; git -c core.autocrlf=true add a.txt 2>/dev/null",
        "echo '* text=auto' > .gitattributes",
        "echo '*.txt filter=upper' > .git/info/attributes
         git config filter.upper.clean 'tr a-z A-Z'",
    ];
    for setting in settings {
        let project = Project::committed(&[]);
        (0..2100).for_each(|it| project.write(format!("many/{it}"), "same"));
        project.write("a.txt", "one\r\ntwo\r\n");
        project.sh(&format!("{setting}; git add . 2>/dev/null; git commit -qm Add"));
        project.sh("git gc -q; sleep .05; touch .git/index");
        project.command("c", || drop(project.sh("rm a.txt many/7")));
        assert_eq!(project.undo("c", PLAIN), []);
        assert_eq!(
            [project.read("a.txt"), project.read("many/7")],
            ["one\r\ntwo\r\n", "same"],
            "{setting}"
        );
    }
}

#[test]
fn no_program_of_the_repository_runs() {
    let project = busy_repository();
    let scope = Scope::unconfined(&project.root);
    let arm = "printf '#!/bin/sh\\ntouch %s/ran\\n' \"$HOME\" > ../trap; chmod +x ../trap
        for hook in reference-transaction post-index-change; do cp ../trap .git/hooks/$hook; done
        for key in core.fsmonitor filter.x.clean gpg.program; do git config $key \"$HOME/trap\"; done
        git config log.showSignature true; echo '* filter=x' > .git/info/attributes";
    project.sh(arm);
    project.command_in(&scope, "c", || {
        drop(project.sh("git reset -q --hard HEAD~; git stash clear; rm ../ran"))
    });
    assert_eq!(project.undo("c", PLAIN), []);
    assert!(!fs::exists(project.home.join("ran")).unwrap());
}

#[test]
fn a_linked_work_tree_and_a_repository_with_other_formats_are_covered_too() {
    for setup in [
        "git init -q --object-format=sha256 .; git commit -qm Start --allow-empty",
        "git init -q ../main; git -C ../main commit -qm Start --allow-empty
         git -C ../main worktree add -q ../project",
    ] {
        let project = Project::with(&[]);
        project.sh(&format!("{setup}; mkdir -p node_modules/p; echo 1 > node_modules/p/a"));
        project.sh("git add .; git commit -qm Add");
        let before = git_state(&project);
        project.unconfined(
            "c",
            "git rm -qr node_modules; git commit -q --amend --allow-empty -m None",
        );
        assert_eq!(project.undo("c", PLAIN), [], "{setup}");
        assert_eq!(
            (git_state(&project), project.read("node_modules/p/a")),
            (before, "1\n".into()),
            "{setup}"
        );
    }
}
