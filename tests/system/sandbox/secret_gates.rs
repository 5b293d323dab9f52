//! Secret files and variables are gates: the command waits, and gets the truth or a failure.

use std::{fs, os::unix::fs::symlink, path::Path};

use approvald_harness::{Person, Runs, TestHome};

use super::{bash, confined, older_system, paused, read, rewritten, token, user};

const DOTENV: &str = "API_URL=https://mine.example\nAPI_KEY=plum-tart\n";

fn with_dotenv(user: TestHome) -> TestHome {
    user.write("cfg/.env", DOTENV);
    user
}

#[test]
fn an_allow_gives_the_real_content_and_its_secret_values_are_masked() {
    for user in [user(), older_system(Path::new("/var/tmp"))].map(with_dotenv) {
        let person = Person::allowing(&user);
        let script = ". cfg/.env; echo $API_URL $API_KEY | tee bundle; cat cfg/.env > /dev/null";
        let output = confined(&user, script).run().ok();
        assert_eq!(output.stdout, "https://mine.example [masked]\n");
        assert!(!output.stderr.contains("approvald:"), "{output:#?}");
        assert_eq!(read(&user, "bundle").unwrap(), "https://mine.example plum-tart\n");
        let [card] = &person.take_cards()[..] else { panic!("not one card") };
        assert!(card.contains("cfg/.env") && card.contains("run without it"), "{card}");
    }
}

#[test]
fn every_way_of_opening_a_secret_waits_and_then_works() {
    let user = with_dotenv(user());
    let person = Person::allowing(&user);
    symlink("cfg/.env", user.project.join(".env")).unwrap();
    user.write(".aws/credentials", DOTENV);
    for script in [
        "cp -r cfg copy; mv copy/.env got",
        "tar cf a.tar cfg; tar xOf a.tar cfg/.env > got",
        "test -r cfg/.env && test -s cfg/.env && cat cfg/.env > got",
        "cd sub; cat ../.env > ../got",
        "cat .aws/credentials > got",
        "cat cfg/.env > other & cat cfg/.env > got; wait",
        "/usr/bin/python3 -c \"import shutil; shutil.copy2('cfg/.env', 'got')\"",
    ] {
        confined(&user, &format!("set -e; {script}")).run().ok();
        assert_eq!(read(&user, "got").unwrap(), DOTENV, "{script}");
        assert_eq!(person.take_cards().len(), 1, "{script}");
        fs::remove_file(user.project.join("got")).unwrap();
    }
}

#[test]
fn a_command_that_opens_no_secret_raises_no_card_and_one_allow_opens_one_file_for_reading() {
    let user = with_dotenv(user());
    user.write("other.key", "hush-hush");
    let person = Person::answering(&user, |card| {
        card.contains("cfg/.env").then_some(approvald_sdk::Reach::Once)
    });
    assert_eq!(confined(&user, "ls -la cfg; test -f cfg/.env").run().ok().stderr, "");
    assert!(person.take_cards().is_empty());
    let output = confined(&user, "head -1 cfg/.env; cat other.key; echo x > cfg/.env").run();
    assert_eq!(output.exits(1).stdout, "API_URL=https://mine.example\n");
    assert_eq!(read(&user, "cfg/.env").unwrap(), DOTENV);
}

#[test]
fn after_a_denial_the_open_fails_with_a_note_and_the_session_is_not_asked_again() {
    let user = with_dotenv(user());
    let person = Person::denying(&user);
    user.write("load.sh", "cat cfg/.env 2>&- || echo without");
    for _ in 0..2 {
        let output = bash(&user, &rewritten(&user, "claude", "sh load.sh")).run().ok();
        let output = output.says("cfg/.env").says("run without it").says("allow env-files");
        assert_eq!(output.stdout, "without\n");
    }
    assert_eq!(person.take_cards().len(), 1);
}

#[test]
fn a_secret_that_is_opened_under_an_ordinary_name_ends_in_a_failure() {
    let user = with_dotenv(user());
    symlink("cfg/.env", user.project.join("settings")).unwrap();
    let output = confined(&user, "cat settings > got").run().says("cannot wait for a card");
    assert_ne!(output.code, 0);
    assert!(!read(&user, "got").unwrap().contains("plum"));
}

#[test]
fn a_running_command_sees_the_persons_edit_of_a_secret_that_is_open_to_it() {
    let user = with_dotenv(user());
    let _person = Person::allowing(&user);
    let running = paused(&user, "cat cfg/.env", "cat cfg/.env");
    user.write("saved", "A=1\nTOKEN=quince-jam\n");
    fs::rename(user.project.join("saved"), user.project.join("cfg/.env")).unwrap();
    assert_eq!(running.resume().ok().stdout, "A=1\nTOKEN=[masked]\n");
}

#[test]
fn what_a_command_made_after_an_allow_is_a_secret_to_the_next() {
    let user = with_dotenv(user());
    let person = Person::allowing(&user);
    confined(&user, "cp cfg/.env copy.env").run().ok();
    person.take_cards();
    confined(&user, "cat copy.env").run().ok();
    assert!(person.take_cards()[0].contains("copy.env"));
}

#[test]
fn a_committed_secret_is_masked_and_is_a_gate_once_it_has_been_edited() {
    let user = with_dotenv(user());
    let person = Person::denying(&user);
    user.command("sh").args(["-c", "git add cfg; git commit -qm Defaults"]).run().ok();
    assert_eq!(confined(&user, "tail -1 cfg/.env").run().ok().stdout, "API_KEY=[masked]\n");
    assert!(person.take_cards().is_empty());

    let running = paused(&user, "", "cat cfg/.env");
    user.write("cfg/.env", "REAL=hush-hush");
    assert_eq!(running.resume().exits(1).stdout, "");
    assert_eq!(confined(&user, "cat cfg/.env").run().exits(1).stdout, "");
    assert_eq!(person.take_cards().len(), 1);
}

const VARIABLES: [(&str, &str); 3] = [
    ("DATABASE_URL", "postgres://app:plum-tart@db.example/app"),
    ("DEPLOY_TOKEN", "quince-jam"),
    ("NPM_TOKEN", "quince-jam"),
];

/// A project whose code names only the first of [`VARIABLES`].
fn with_test(user: TestHome) -> TestHome {
    user.write("tests/db.sh", "test -n \"$DATABASE_URL\" && echo ran || echo skipped");
    for name in ["README.md", ".github/workflows/ci.yml", "node_modules/a/index.js"] {
        user.write(name, "DEPLOY_TOKEN");
    }
    user.write("sub/longer.sh", "MY_NPM_TOKEN NPM_TOKENS");
    user
}

#[test]
fn a_variable_that_the_code_names_is_asked_for_before_the_start_and_is_masked() {
    for user in [user(), older_system(Path::new("/var/tmp"))].map(with_test) {
        let person = Person::allowing(&user);
        let mut command = confined(&user, "sh tests/db.sh; env | grep -e _URL= -e _TOKEN=");
        assert_eq!(command.envs(VARIABLES).run().ok().stdout, "ran\nDATABASE_URL=[masked]\n");
        let [card] = &person.take_cards()[..] else { panic!("not one card") };
        assert!(card.contains("DATABASE_URL"), "{card}");
    }
}

#[test]
fn the_search_for_variables_follows_edits_and_a_denial_is_remembered() {
    let user = with_test(user());
    let person = Person::denying(&user);
    let run = || bash(&user, &rewritten(&user, "claude", "sh tests/db.sh")).envs(VARIABLES).run();
    for _ in 0..2 {
        assert_eq!(run().ok().says("allow variable:DATABASE_URL").stdout, "skipped\n");
    }
    assert_eq!(person.take_cards().len(), 1);

    user.write("tests/db.sh", "echo ${NPM_TOKEN-none}");
    let output = run().ok().says("NPM_TOKEN");
    assert!(!output.stderr.contains("DATABASE_URL"), "{output:#?}");
    assert_eq!(person.take_cards().len(), 1);
}

#[test]
fn a_command_does_not_start_if_nobody_can_answer_for_its_variable() {
    let user = with_test(user());
    confined(&user, ": > ran").envs(VARIABLES).run().exits(126).says("DATABASE_URL");
    assert_eq!(read(&user, "ran"), None);
}

#[test]
fn an_edit_made_while_a_variables_card_waits_survives_undo() {
    let user = with_test(user());
    let readme = user.project.join("README.md");
    let _person = Person::answering(&user, move |_| {
        fs::write(&readme, "mine").unwrap();
        Some(approvald_sdk::Reach::Once)
    });
    confined(&user, "echo x > README.md").envs(VARIABLES).run().ok();
    user.ctl(["undo", "--yes"]).run();
    assert_eq!(read(&user, "README.md").unwrap(), "mine");
}

#[test]
fn a_secret_that_appears_where_no_open_is_held_ends_in_a_note_whatever_the_status() {
    let user = user();
    let running = paused(&user, "", "cat .env 2>&-; true");
    user.write(".env", DOTENV);
    assert_eq!(running.resume().ok().says("could not open them: .env").stdout, "");
}

#[test]
fn settings_that_are_shown_without_their_token_are_no_gate() {
    let user = with_dotenv(user());
    let person = Person::allowing(&user);
    user.write("sub/config", token());
    user.command("git").args(["config", "github.token", &token()]).run().ok();
    let output = confined(&user, "tee got < .git/config").run().ok().says("[core]");
    assert!(!read(&user, "got").unwrap().contains(&token()), "{output:#?}");
    assert!(person.take_cards().is_empty());
}
