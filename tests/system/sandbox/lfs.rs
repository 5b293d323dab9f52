//! Repositories that keep large files in Git LFS.

use std::path::Path;

use approvald_harness::{Person, Runs, TestHome};

use super::{bash, confined, older_system, read, user};

fn with_large_file(user: TestHome) -> TestHome {
    let steps = "set -e; git lfs install; git lfs track '*.bin'; seq 1000 > data.bin
                 git add -A; git commit -qm Data
                 git init -q --bare ~/origin.git; git remote add origin ~/origin.git";
    bash(&user, steps).run().ok();
    user
}

#[test]
fn git_compares_a_large_file_inside_as_it_does_outside() {
    for user in [user(), older_system(Path::new("/var/tmp"))].map(with_large_file) {
        user.write("data.bin", "changed");
        let inside = confined(&user, "git diff").run().ok().stdout;
        assert_eq!(inside, bash(&user, "git diff").run().ok().stdout);
        assert!(inside.contains("+size 7"), "{inside}");
    }
}

#[test]
fn the_card_for_a_push_covers_its_large_files() {
    let user = with_large_file(user());
    let person = Person::allowing(&user);
    user.ctl(["run", "--", "git push origin HEAD"]).run().ok();
    assert_eq!(person.take_cards().len(), 1);
    let uploaded = bash(&user, "cat ~/origin.git/lfs/objects/*/*/*").run().ok().stdout;
    assert_eq!(Some(uploaded), read(&user, "data.bin"));
}

#[test]
fn confined_code_sends_large_files_nowhere_else_unasked() {
    let user = with_large_file(user());
    let person = Person::answering(&user, |card| {
        card.contains("git push").then_some(approvald_sdk::Reach::Once)
    });
    confined(&user, "printf '[lfs]\\nurl = file:///other' > .lfsconfig").run().exits(1);
    assert_eq!((read(&user, ".lfsconfig"), person.take_cards().len()), (None, 1));

    bash(&user, "git init -q --bare ~/other.git; git remote add other ~/other.git").run().ok();
    user.write(".git/hooks/pre-push", "#!/bin/sh\ngit lfs pre-push other \"$2\"");
    user.ctl(["run", "--", "git push origin HEAD"]).run().exits(1);
    assert_eq!(person.take_cards().len(), 2);
    assert!(!user.user_home.join("other.git/lfs").exists());
}

#[test]
fn only_the_settings_in_the_work_tree_say_where_large_files_go() {
    let user = with_large_file(user());
    let _person = Person::allowing(&user);
    let steps = "set -e; git init -q --bare ~/other.git
                 git config -f .lfsconfig lfs.url file://$HOME/other.git
                 git add .lfsconfig; git commit -qm Elsewhere; rm .lfsconfig";
    bash(&user, steps).run().ok();
    let has_uploads = |name: &str| user.user_home.join(name).join("lfs/objects").exists();
    user.ctl(["run", "--", "git push origin HEAD:refs/heads/a"]).run().ok();
    assert_eq!((has_uploads("origin.git"), has_uploads("other.git")), (true, false));

    let steps = "set -e; git restore .lfsconfig; seq 9 > data.bin; git commit -qam More";
    bash(&user, steps).run().ok();
    user.ctl(["run", "--", "git push origin HEAD:refs/heads/a"]).run().ok();
    assert!(has_uploads("other.git"));
}
