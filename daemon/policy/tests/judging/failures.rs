//! A look-up that fails is never taken as proof.

use approvald_policy::Access;
use approvald_policy::Verdict::{Allow, Ask, Confine};

use crate::corpus;
use crate::sample::Sample;

#[test]
fn no_single_failed_look_up_lets_a_guarded_command_run_unconfined() {
    let mut sample = Sample::new();
    sample.set_git("diff.x.textconv", "./program");
    sample.write(".git/hooks/pre-commit", "#!/bin/sh\n");
    let mut failed = 0;
    for (command, _) in [corpus::cases(), corpus::tricky(), corpus::examples()].concat() {
        sample.fake.failing.set(None);
        sample.fake.lookups.set(0);
        if sample.shell(&command).verdict == Allow {
            continue;
        }
        for number in 0..sample.fake.lookups.get() {
            sample.fake.lookups.set(0);
            sample.fake.failing.set(Some(number));
            assert_ne!(sample.shell(&command).verdict, Allow, "look-up {number} of {command}");
            failed += 1;
        }
    }
    assert!(failed > 1000);
}

#[test]
fn a_folder_that_cannot_be_read_is_neither_searched_nor_written_unasked() {
    let mut sample = Sample::new();
    sample.expect(Allow, &["cat src/main.rs", "rg a", "cat src/*", "touch src/a"]);
    sample.fake.unreadable.push(sample.root.join("src"));
    sample.expect(Confine, &["cat src/main.rs", "rg a", "cat src/*"]);
    sample.expect(Ask, &["touch src/a"]);
    assert_eq!(sample.file(Access::Read, "src/main.rs"), Ask);
}

#[test]
fn git_is_not_proved_where_its_repository_cannot_be_read() {
    let mut sample = Sample::new();
    sample.fake.unreadable.push(sample.root.clone());
    sample.expect(Confine, &["git status"]);
    sample.expect(Ask, &["git commit -m x"]);
}
