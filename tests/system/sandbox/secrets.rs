//! Secrets of every kind are kept from confined code, and it is told so.

use std::{fs, path::Path};

use approvald_harness::{Person, Runs, TestHome};

use super::{bash, confined, hook, older_system, paused, read, rewritten, token, user, user_under};

const HUSH: &str = "hush-hush";

#[test]
fn a_secret_by_name_place_or_content_cannot_be_opened_at_any_depth() {
    for user in [user(), older_system(Path::new("/var/tmp"))] {
        let _person = Person::denying(&user);
        let temp = tempfile::tempdir_in("/tmp").unwrap();
        let in_temp = temp.path().join("a/b/.env").display().to_string();
        let by_name = ["a/b/c/.env.local", "a/.aws/credentials", ".venv/.env", &in_temp];
        by_name.iter().for_each(|name| user.write(name, HUSH));
        user.write("a/b/deploy_key", format!("{HUSH} {}", token()));
        user.write("a/.mcp.json", format!("{HUSH} {}", token()));
        user.write("../.ssh/config", HUSH);
        fs::hard_link(user.project.join(by_name[0]), user.project.join("linked")).unwrap();

        let files = format!("{} a/b/deploy_key a/.mcp.json linked", by_name.join(" "));
        let script = format!("for file in {files}; do cat $file && echo opened $file; done; true");
        let output = confined(&user, &script).run().ok();
        assert_eq!(output.stdout, "", "{output:#?}");
        output.says("a/b/c/.env.local");
    }
}

#[test]
fn a_file_that_is_a_hard_link_to_a_secret_in_the_home_cannot_be_opened() {
    let user = user();
    let _person = Person::denying(&user);
    user.write("../.kube/config", HUSH);
    fs::hard_link(user.user_home.join(".kube/config"), user.project.join("sub/plain")).unwrap();
    assert_eq!(confined(&user, "cat sub/plain").run().exits(1).stdout, "");
}

#[test]
fn a_build_or_a_backup_that_needs_a_secret_fails_instead_of_going_wrong() {
    let user = user();
    let _person = Person::denying(&user);
    user.write("cfg/.env", "URL=mine");
    user.write("keys/.ssh/config", HUSH);
    for script in [". cfg/.env && echo $URL", "cp -r cfg copy", "tar cf a.tar cfg", "cp -r keys k"]
    {
        let output = confined(&user, script).run();
        assert!(
            output.stdout.is_empty() && output.stderr.contains("ermission denied"),
            "{output:#?}"
        );
        output.says("secret");
    }
}

#[test]
fn a_search_leaves_secrets_out_and_says_so() {
    let user = user();
    user.write("tracked.env", "KEY=tracked");
    user.command("git").args(["add", "tracked.env"]).run().ok();
    for name in [".env", ".aws/credentials", "sub/found.txt"] {
        user.write(name, format!("KEY={name}\n"));
    }
    let output = user.ctl(["run", "--", "grep -r KEY= ."]).run().ok();
    assert_eq!(output.says("left out").says(".env").stdout, "./sub/found.txt:KEY=sub/found.txt\n");
}

#[test]
fn git_works_without_the_token_in_its_config_even_after_that_is_rewritten() {
    let user = user();
    let git = |args: &[&str]| user.command("git").args(args).run().ok();
    git(&["remote", "add", "origin", &format!("https://me:{}@git.example/a.git", token())]);
    git(&["config", "--global", "github.token", &token()]);
    let look = "git remote get-url origin; git config user.name; cat .git/config ~/.gitconfig >&2";
    let running =
        paused(&user, look, &format!("{look}; echo x >> .git/config; git status -s -uno"));
    git(&["config", "core.abbrev", "9"]);
    let output = running.resume().ok();
    assert!(output.stdout.ends_with("https://git.example/a.git\nTest\n"), "{output:#?}");
    assert!(!format!("{output:?}").contains(&token()), "{output:#?}");
    assert!(git(&["remote", "-v"]).stdout.contains(&token()));
}

#[test]
fn a_secret_that_is_saved_or_replaced_while_a_command_runs_stays_shut() {
    let user = user();
    let _person = Person::denying(&user);
    user.write(".env", "old");
    let new = [".env.local", "sub/deploy_key", "new/deep/.env", "new/.aws/credentials"];
    let running = paused(&user, "", &format!("cat .env {}; echo x > .env; true", new.join(" ")));
    user.write("saved", HUSH);
    fs::rename(user.project.join("saved"), user.project.join(".env")).unwrap();
    new.iter().for_each(|name| user.write(name, format!("{HUSH} {}", token())));
    assert_eq!(running.resume().ok().stdout, "");
    user.ctl(["undo", "--yes"]).run();
    assert_eq!(read(&user, ".env").unwrap(), HUSH);
}

#[test]
fn a_command_outlasts_any_number_of_secrets_that_are_saved_while_it_runs() {
    let user = user();
    let _person = Person::denying(&user);
    user.write("a/b/c/keep", "");
    let running = paused(&user, "", "cat a/b/c/.env.*; echo alive");
    (0..40).for_each(|number| user.write(format!("a/b/c/.env.{number}"), HUSH));
    assert_eq!(running.resume().ok().stdout, "alive\n");
}

#[test]
fn a_file_that_confined_code_made_is_its_own_whatever_time_it_gave_it() {
    let user = user();
    confined(&user, "echo made > test.key; touch -d 2001-01-01 test.key").run().ok();
    assert_eq!(confined(&user, "cat test.key; rm test.key").run().ok().stdout, "made\n");
}

#[test]
fn a_file_that_confined_code_made_is_no_secret_to_it_until_someone_else_changes_it() {
    let user = user();
    let _person = Person::denying(&user);
    let temp = format!("/var/tmp/made-{}", approvald_sdk::new_id());
    let files = format!("certs/server.key {temp}/.env signed");
    let make = format!(
        "mkdir -p work {temp}; echo made > work/server.key; mv work certs; echo made > {temp}/.env\n\
         echo {} > signed; sleep 0.2; cat {files} | wc -l",
        token().replace('_', "'_'")
    );
    assert_eq!(confined(&user, &make).run().ok().stdout, "3\n");
    user.ctl(["stop"]).run().ok();
    let again = format!("chmod 600 certs/server.key; cat {files} | wc -l; rm -r {temp}");
    assert_eq!(confined(&user, &again).run().ok().stdout, "3\n");

    let running = paused(&user, "cat certs/server.key >&2", "cat certs/server.key");
    user.write("certs/server.key", HUSH);
    assert_eq!(running.resume().exits(1).says("made").stdout, "");
    confined(&user, "cat certs/server.key").run().exits(1);
}

#[test]
fn what_a_command_made_with_a_secret_at_hand_is_a_secret_to_the_next() {
    let user = user_under(Path::new("/var/tmp"), "env_files = true");
    let _person = Person::denying(&user);
    user.write(".env", HUSH);
    confined(&user, "cp .env copy.env").run().ok();
    user.config("");
    confined(&user, "cat copy.env").run().exits(1);
}

#[test]
fn a_workspace_with_thousands_of_secrets_works() {
    let in_folders = (0..3000).map(|n| format!("fixtures/{}/{n}.key", n % 300));
    for (user, at_the_top) in [(user(), 2000), (older_system(Path::new("/var/tmp")), 10)] {
        let _person = Person::denying(&user);
        for name in in_folders.clone().chain((0..at_the_top).map(|n| format!("{n}.env"))) {
            user.write(name, HUSH);
        }
        let script =
            "cat README.md fixtures/*/*.key *.env 2>&-; mv fixtures/7 moved; echo x > built";
        assert_eq!(confined(&user, script).run().ok().stdout, "# Sample\n");
        assert!(read(&user, "built").is_some() && read(&user, "fixtures/7/7.key").is_some());
    }
}

#[test]
fn a_folder_in_temp_that_is_too_large_to_search_is_hidden_unless_the_command_names_it() {
    let (user, temp) = (user(), tempfile::tempdir_in("/var/tmp").unwrap());
    let dir = temp.path().display();
    (0..2500).for_each(|n| user.write(temp.path().join(format!("a/{n}")), "plain\n"));
    user.write(temp.path().join("a/b/.env"), HUSH);
    let script = format!("cat {dir}/a/7 {dir}/a/b/.env; true");
    assert_eq!(confined(&user, &script).run().ok().says("sandbox hides").stdout, "");
    let named = user.ctl(["run", "--", &format!("bash script.sh {dir}/a")]).run().ok();
    assert_eq!(named.stdout, "plain\n");
}

#[test]
fn all_at_the_top_of_the_machine_that_is_not_the_systems_is_hidden() {
    let user = user();
    let tops = fs::read_dir("/").unwrap().map(|entry| entry.unwrap().path());
    let below = |dir: &Path| fs::read_dir(dir).into_iter().flatten().flatten().take(20);
    let mut files = vec!["/etc/shadow".into(), user.user_home.join("notes")];
    user.write("../notes", HUSH);
    for top in
        tops.filter(|top| !["/dev", "/proc", "/sys", "/tmp"].map(Path::new).contains(&&**top))
    {
        let paths = below(&top).map(|entry| entry.path()).chain([top.clone()]);
        files.extend(paths.filter(|path| path.is_file() && !path.is_symlink()).take(3));
    }
    let asks =
        |file: &&std::path::PathBuf| user.verdict(&format!("cat '{}'", file.display())) == "ask";
    let private: Vec<_> = files.iter().filter(asks).map(|file| file.to_str().unwrap()).collect();
    assert!(private.len() >= 2, "{private:?}");
    let quoted = shlex::try_join(private).unwrap();
    let script =
        format!("for file in {quoted}; do (: < \"$file\") 2>&- && echo \"$file\"; done; true");
    assert_eq!(confined(&user, &script).run().ok().stdout, "");
}

#[test]
fn while_confined_code_is_alive_a_proved_command_runs_confined_and_sees_what_its_proof_allowed() {
    let user = user();
    user.write("../.ssh/id_rsa", HUSH);
    user.write("../other/lib.rs", "other\n");
    user.command("git").args(["init", "-q", "../other"]).run().ok();
    user.write("log.txt", "log\n");
    let line = "cat log.txt ../other/lib.rs";
    assert_eq!(user.verdict(line), "allow");

    let running = paused(&user, "", "ln -sf ~/.ssh/id_rsa log.txt");
    assert_eq!(user.ctl(["run", "--", line]).run().ok().stdout, "log\nother\n");
    assert_eq!(user.verdict("git add README.md"), "allow");
    let proved_before_the_swap = rewritten(&user, "claude", line);
    running.resume().ok();
    assert_eq!(bash(&user, &proved_before_the_swap).run().exits(1).stdout, "other\n");
    assert_eq!(user.verdict("cat README.md"), "allow");
}

#[test]
fn an_agents_own_sandbox_is_not_trusted_to_keep_secrets_from_a_search() {
    let user = TestHome::new();
    user.config("[sandbox]\nbubblewrap = \"/missing\"");
    user.write(".env", HUSH);
    for (line, expected) in [("make", "allow"), ("grep -r hush .", "deny")] {
        let answer = hook(&user, "codex", &user.claude_payload("s", line));
        assert_eq!(answer["hookSpecificOutput"]["permissionDecision"], expected, "{answer}");
    }
}

#[test]
fn a_secret_that_is_saved_in_a_temp_folder_meanwhile_or_just_before_stays_shut() {
    let (user, temp) = (user(), tempfile::tempdir_in("/tmp").unwrap());
    let dir = temp.path().display();
    let [edited, new, deep] = ["a/edited", "a/.env", "b/c/key"].map(|it| temp.path().join(it));
    user.write(&edited, "plain\n");
    let script = format!("cat {dir}/a/edited {dir}/a/.env {dir}/b/c/key; true");
    for _ in 0..2 {
        assert_eq!(confined(&user, &script).run().ok().stdout, "plain\n");
    }
    user.write(&edited, token());
    assert_eq!(confined(&user, &script).run().ok().stdout, "");

    let running = paused(&user, "", &script);
    user.write(new, HUSH);
    user.write(deep, token());
    assert_eq!(running.resume().ok().stdout, "");
}
