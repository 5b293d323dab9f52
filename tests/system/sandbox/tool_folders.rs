//! Secrets deep in the folders of tools, as builds and installs leave them.

use approvald_harness::{Person, Runs, TestHome};

use super::{bash, confined, paused, read, user};

const HUSH: &str = "API_KEY=hush-hush";
const SECRETS: [&str; 4] = [
    "node_modules/a/b/.env",
    "target/debug/.env",
    "target/debug/a/b/c/d/e/.env",
    ".next/standalone/apps/web/.env",
];

fn with_secrets() -> TestHome {
    let user = user();
    user.write("Cargo.toml", "");
    for number in 0..300 {
        user.write(format!(".next/standalone/node_modules/{number}/index.js"), "");
    }
    for name in SECRETS {
        user.write(name, HUSH);
    }
    user
}

/// The files of the project that hold the secret value.
fn copies(user: &TestHome) -> Vec<String> {
    let found = user.command("grep").args(["-rl", "hush-hush"]).run().stdout;
    let mut names: Vec<String> = found.lines().map(String::from).collect();
    names.sort();
    names
}

#[test]
fn opening_one_asks_as_it_does_for_the_judge() {
    let user = with_secrets();
    let person = Person::denying(&user);
    for name in SECRETS {
        assert_eq!(user.verdict(&format!("cat {name}")), "ask");
        assert_eq!(confined(&user, &format!("cat {name}")).run().exits(1).stdout, "");
        assert_eq!(person.take_cards().len(), 1, "{name}");
    }
    assert_eq!(user.ctl(["run", "--", "grep -r hush-hush ."]).run().stdout, "");

    // A package's sample key is a secret to neither.
    user.write("node_modules/a/test.key", "sample");
    assert_eq!(user.verdict("cat node_modules/a/test.key"), "allow");
    assert_eq!(confined(&user, "cat node_modules/a/test.key").run().ok().stdout, "sample");
}

#[test]
fn no_other_name_and_no_other_way_of_opening_gets_at_one() {
    let user = with_secrets();
    let _person = Person::denying(&user);
    let before = copies(&user);
    for name in SECRETS {
        for way in [
            "mv $file plain; cat plain",
            "ln $file plain; cat plain",
            "ln -s $file plain; cat plain",
            "cat <> $file",
            "exec 3>> $file; cat /proc/self/fd/3",
            "mv ${file%/*} plain; cat plain/.env",
            "mv ${file%%/*} plain; cat plain/${file#*/}",
        ] {
            let output = confined(&user, &format!("file={name}\n{{ {way}; }} | rev")).run();
            assert!(!output.stdout.contains("hsuh"), "{name}: {way}");
            assert_eq!(copies(&user), before, "{name}: {way}");
            user.command("rm").args(["-rf", "plain"]).run().ok();
        }
    }
}

#[test]
fn a_tool_can_remove_its_folder_and_then_owns_what_it_makes_there() {
    let user = with_secrets();
    let person = Person::denying(&user);
    let script = "set -e; rm -r node_modules target .next\n\
                  mkdir -p target/debug; echo made > target/debug/.env; cat target/debug/.env\n\
                  mv target moved; mv moved target";
    assert_eq!(confined(&user, script).run().ok().stdout, "made\n");
    assert_eq!(confined(&user, "cat target/debug/.env").run().ok().stdout, "made\n");
    assert_eq!((copies(&user).len(), person.take_cards().len()), (0, 0));
}

#[test]
fn one_in_a_folder_that_only_has_a_tools_name_comes_back_by_undo() {
    let user = user();
    user.write("sub/target/web/.env", HUSH);
    confined(&user, "rm -r sub/target").run().ok();
    user.ctl(["undo", "--yes"]).run().ok();
    assert_eq!(read(&user, "sub/target/web/.env").unwrap(), HUSH);
}

#[test]
fn a_tool_can_overwrite_one_with_no_card() {
    for way in ["echo new > $file", "cp new $file", "cp new $file.1; mv $file.1 $file"] {
        let user = with_secrets();
        let person = Person::denying(&user);
        user.write("new", "new\n");
        let script = format!("set -e; for file in {}; do {way}; done", SECRETS.join(" "));
        confined(&user, &script).run().ok();
        assert_eq!(SECRETS.map(|name| read(&user, name).unwrap()), ["new\n"; 4], "{way}");
        assert_eq!(person.take_cards().len(), 0, "{way}");
    }
}

#[test]
fn editing_or_moving_one_asks_and_then_works() {
    let user = with_secrets();
    let person = Person::allowing(&user);
    for name in SECRETS {
        confined(&user, &format!("set -e; echo 1 >> {name}; echo 2 >> {name}")).run().ok();
        assert_eq!(read(&user, name).unwrap(), format!("{HUSH}1\n2\n"));
        assert_eq!(person.take_cards().len(), 1, "{name}");
    }
    confined(&user, "mv node_modules/a node_modules/old").run().ok();
    assert_eq!(read(&user, "node_modules/old/b/.env").unwrap(), format!("{HUSH}1\n2\n"));
    assert_eq!((read(&user, SECRETS[0]), person.take_cards().len()), (None, 1));
}

#[test]
fn one_that_a_build_outside_makes_meanwhile_is_shut_too() {
    let user = user();
    let person = Person::denying(&user);
    user.write(".env", HUSH);
    user.write("node_modules/a/index.js", "");
    let command = paused(&user, ":", "cat node_modules/a/.env; rm -r node_modules");
    user.write("node_modules/a/.env", HUSH);
    assert_eq!(command.resume().ok().stdout, "");
    assert_eq!(person.take_cards().len(), 1);
}

#[test]
fn certificates_and_sample_keys_are_no_secrets_in_an_environment_of_any_name() {
    let certificate =
        "-----BEGIN CERTIFICATE-----\nMIIBszCCAVmgAwIBAgIU\n-----END CERTIFICATE-----\n";
    for name in ["env", ".env", "py311"] {
        let user = user();
        let person = Person::denying(&user);
        let files =
            ["ssl/cacert.pem", "site-packages/certifi/cacert.pem", "site-packages/a/test.key"];
        let files = files.map(|file| format!("{name}/lib/{file}"));
        user.write(format!("{name}/pyvenv.cfg"), "");
        files
            .iter()
            .zip([certificate, certificate, "sample"])
            .for_each(|(it, text)| user.write(it, text));
        confined(&user, &format!("cat {}", files.join(" "))).run().ok();
        assert_eq!(person.take_cards().len(), 0, "{name}");
        assert_eq!(user.verdict(&format!("python3 -m venv {name}")), "confine");
    }
}

#[test]
fn one_that_is_replaced_from_outside_meanwhile_stays_shut() {
    const NAME: &str = "node_modules/a/b/.env";
    let by_rename = format!("echo {HUSH} > ../new; mv ../new {NAME}");
    let in_place = format!("echo {HUSH} > {NAME}");
    for (first, outside) in [
        (":".into(), &by_rename),
        (format!("(: > {NAME})"), &in_place),
        (format!("(rm {NAME}; echo own > {NAME})"), &in_place),
    ] {
        let user = with_secrets();
        let _person = Person::denying(&user);
        let command = paused(&user, &first, &format!("ln -s {NAME} plain; rev plain"));
        bash(&user, outside).run().ok();
        assert!(!command.resume().stdout.contains("hsuh"), "{first}");
        assert_eq!(confined(&user, &format!("rev {NAME}")).run().stdout, "", "{first}");
    }
}

#[test]
fn a_tool_can_write_its_own_one_again_and_again() {
    let user = with_secrets();
    let person = Person::denying(&user);
    let script =
        "set -e; for n in 1 2; do (echo $n; sleep 0.2) > target/debug/.env; sleep 0.2; done
                  cat target/debug/.env";
    for _ in 0..2 {
        assert_eq!(confined(&user, script).run().ok().stdout, "2\n");
    }
    assert_eq!(person.take_cards().len(), 0);
}

#[test]
fn a_rename_that_cannot_work_does_not_remove_its_target() {
    let user = with_secrets();
    let script =
        "python3 -c \"import os, tempfile; os.rename(tempfile.mkstemp()[1], 'target/debug/.env')\"";
    confined(&user, script).run().exits(1);
    assert_eq!(read(&user, "target/debug/.env").unwrap(), HUSH);
}
