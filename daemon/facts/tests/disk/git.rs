//! git commands whose verdict depends on what the repository holds.

use std::{fs, os::unix::fs::symlink};

use approvald_policy::Verdict::{Allow, Ask};

use crate::sample::Sample;

impl Sample {
    #[track_caller]
    fn asks_because(&self, reason: &str, commands: &[&str]) {
        for command in commands {
            let judgement = self.shell(command);
            let has_reason = judgement.reasons.iter().any(|it| it.text.contains(reason));
            assert!(judgement.verdict == Ask && has_reason, "{command}: {:?}", judgement.reasons);
        }
    }
}

#[test]
fn what_git_puts_back_is_not_proved_on_as_it_was() {
    let sample = Sample::new();
    symlink("../.ssh/id_rsa", sample.root.join("link")).unwrap();
    sample.git("add link");
    sample.git("commit -qm Link");
    fs::remove_file(sample.root.join("link")).unwrap();
    sample.write("link", "plain");
    sample.expect(Allow, "cat link");
    sample.expect(Allow, "git stash && cat README.md");
    assert_ne!(sample.shell("git stash && cat link").verdict, Allow);

    sample.write("new.env", "KEY=1");
    sample.write(".gitignore", ".env\nnew.env\n");
    assert_ne!(sample.shell("git stash && git add -A").verdict, Allow);
}

#[test]
fn checking_out_a_change_to_what_configures_programs_asks() {
    let sample = Sample::new();
    for (branch, file) in [("text", ".claude/commands/a.md"), ("other", ".claude/settings.json")] {
        sample.git(&format!("switch -qc {branch} main"));
        sample.write(file, "{}");
        sample.git("add .claude");
        sample.git("commit -qm Change");
    }
    sample.git("switch -q main");
    sample.git("remote add origin https://github.com/user/project.git");
    sample.git("update-ref refs/remotes/origin/theirs other");
    sample.expect(Allow, "git switch text && git merge main");
    sample.asks_because(
        "configures programs",
        &[
            "git switch other",
            "git switch -",
            "git checkout theirs",
            "git checkout -b new other",
            "git checkout other -- .",
            "git merge other",
            "git rebase other",
            "git cherry-pick main..other",
            "git reset --keep other",
            "git restore -s other .",
            "git fetch origin pull/3/head:review && git switch review",
        ],
    );

    sample.write(".approvald.toml", "");
    sample.asks_because(".approvald.toml", &["git stash -u"]);
    sample.git("stash -qu");
    sample.asks_because("configures programs", &["git stash pop", "git stash apply 0"]);
}

#[test]
fn an_edit_to_a_tracked_secret_is_not_stored_or_shown_by_any_route() {
    let sample = Sample::new();
    sample.write("app.env", "KEY=placeholder");
    sample.git("add app.env");
    sample.git("commit -qm Sample");
    sample.expect(Allow, "git stash");
    sample.write("app.env", "KEY=real ");
    sample.expect(Allow, "git commit -m x README.md");
    sample.asks_because(
        "secrets",
        &[
            "git commit -m x .",
            "git commit --dry-run -v",
            "git stash",
            "git stash create",
            "git update-index --again",
            "git rebase --autostash main",
            "git diff --stat --check",
            "git config --blob=HEAD:app.env -l",
        ],
    );
}

#[test]
fn a_reset_that_may_move_the_branch_asks() {
    let sample = Sample::new();
    sample.git("branch release/1.0.beta");
    for line in ["git reset README.md", "git reset gone.txt", "git reset '*.rs'"] {
        sample.expect(Allow, line);
    }
    for line in [
        "git reset --soft $(git merge-base HEAD main)",
        "git reset ':/Start'",
        "git reset release/1.0.beta",
    ] {
        sample.expect(Ask, line);
    }
}

#[test]
fn a_folder_that_only_points_at_the_projects_repository_is_not_the_project() {
    let sample = Sample::new();
    sample.write("target/x/.git", &format!("gitdir: {}/.git", sample.root.display()));
    sample.asks_because("outside the workspace", &["cd target/x && git add ."]);
}

#[test]
fn a_password_in_gits_settings_is_not_printed() {
    let sample = Sample::new();
    sample.git("remote add origin https://user:hunter2secret@github.com/user/project.git");
    sample.asks_because("credential", &["git remote show -n origin", "git ls-remote"]);
    sample.expect(Allow, "git -C / config --global -l");
    sample.write("../.gitconfig", &format!("[github]\ntoken = ghp_{}", "a1".repeat(18)));
    sample.asks_because("credential", &["git -C / config --global -l"]);
    sample.expect(Allow, "git -C / config user.name");
}
