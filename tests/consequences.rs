//! What a card says would be lost, and `watch` where there is no terminal.
#![cfg(test)]

use approvald_harness::{Runs, TestHome, eventually};

/// The consequences on the card of `command`, from a try in which the machine was not too busy.
fn consequences(site: &TestHome, command: &str) -> String {
    eventually("a measurement that ran to its end", || {
        let (_asker, code) = site.queued(["--", command]);
        let card = site.ctl(["--json", "show", &code]).run().ok().json();
        let said: Vec<_> =
            card["consequences"].as_array()?.iter().filter_map(|text| text.as_str()).collect();
        let said = said.join(" | ");
        println!("{said}");
        (!said.contains("at least") && !said.contains("could not")).then_some(said)
    })
}

#[test]
fn a_deletion_says_what_git_and_undo_could_bring_back() {
    let site = TestHome::with_passphrase();
    site.write("sub/new.txt", "new\n");
    assert_eq!(
        consequences(&site, "rm -rf sub"),
        "deletes 2 files (9 B); 1 is not in git | undo can bring them back"
    );
    site.write("sub/.env", "A=1\n");
    site.write("sub/node_modules/p/index.js", "");
    let said = consequences(&site, "rm -rf sub");
    let but = "undo can bring back 3 files, but not 1 file (build output or a dependency)";
    assert!(said.ends_with(but), "{said}");
    site.write("../notes/a", "a\n");
    assert_eq!(
        consequences(&site, "rm -r ~/notes"),
        "deletes 1 file (2 B); it is not in git | undo cannot bring it back (outside the workspace)"
    );
    assert!(site.project.join("sub/new.txt").exists());
}

#[test]
fn what_cannot_be_known_beforehand_is_never_left_out_of_a_count() {
    let site = TestHome::with_passphrase();
    for command in ["rm README.md $OTHER", "mv sub old && rm -rf old"] {
        let (_asker, code) = site.queued(["--", command]);
        let card = site.ctl(["--json", "show", &code]).run().ok().says("cannot be measured").stdout;
        assert!(!card.contains("deletes 1 file") && !card.contains("deletes no file"), "{card}");
    }
}

#[test]
fn gits_own_destructive_commands_are_measured() {
    let site = TestHome::with_passphrase();
    let history =
        "git update-ref refs/remotes/origin/main $(git commit-tree -p @ -m theirs @^{tree})";
    site.command("sh").args(["-c", history]).run().ok();
    site.write("README.md", "changed\n");
    site.write("litter", "1\n");
    for (command, said) in [
        ("git reset --hard", "discards uncommitted changes in 1 file | undo can bring it back"),
        ("git clean -fd", "deletes 1 untracked file (2 B) | undo can bring it back"),
        ("git push --force origin main", "overwrites 1 commit on origin/main, as last fetched"),
    ] {
        let measured = consequences(&site, command);
        assert!(measured.starts_with(said), "{command}: {measured}");
    }
    site.command("git").args(["stash", "-q"]).run().ok();
    for (command, said) in [
        ("git stash clear", "undo can bring the stashed work back"),
        ("git push --force origin main", "undo cannot take back a push"),
    ] {
        let measured = consequences(&site, command);
        assert!(measured.ends_with(said), "{command}: {measured}");
    }
}

#[test]
fn a_link_that_leads_out_of_the_workspace_is_named() {
    let site = TestHome::with_passphrase();
    site.write("../elsewhere/keep", "");
    let target = site.user_home.join("elsewhere");
    std::os::unix::fs::symlink(&target, site.project.join("link")).unwrap();
    let said = consequences(&site, "touch link/new");
    assert!(said.starts_with(&format!("the link points to {}", target.display())), "{said}");
}

#[test]
fn watch_prints_changes_as_json_and_otherwise_needs_a_terminal() {
    let site = TestHome::with_passphrase();
    site.ctl(["watch"]).run().exits(64).says("watch --json");
    let mut watch = site.ctl(["--json", "watch"]).start();
    assert_eq!(watch.json()["type"], "caught_up");
    let (_asker, code) = site.queued(["--", "git push"]);
    site.ctl(["deny", &code]).run().ok();
    let (raised, settled) = (watch.json(), watch.json());
    assert_eq!((&raised["type"], &raised["code"]), (&"raised".into(), &code.into()));
    assert_eq!((&settled["type"], &settled["outcome"]), (&"settled".into(), &"denied".into()));
}
