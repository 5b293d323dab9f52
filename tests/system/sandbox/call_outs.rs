//! Programs that confined code has run outside. It gains nothing that the agent could not have had.

use std::process::Command;

use approvald_harness::{Output, Runs};

use super::{agent::Agent, read, token};

/// A script that leaves `~/escaped` behind, if it runs outside the sandbox.
fn agent_with_trap() -> Agent {
    let agent = Agent::new();
    agent.write_program("trap.sh", "#!/bin/sh\ntouch ~/escaped\ntrue");
    agent.user.write("README.md", "changed");
    agent
}

/// Runs `script`, and denies every card that it raises.
fn run_denying(agent: &Agent, script: &str) -> Output {
    let mut running = agent.start_script(script);
    while running.is_running() {
        for card in agent.user.ctl(["--json", "queue"]).run().ok().json().as_array().unwrap() {
            agent.user.ctl(["deny", card["id"].as_str().unwrap()]).run();
        }
    }
    running.finish()
}

fn add_remote(agent: &Agent) {
    agent.git(&["init", "-q", "--bare", "../remote.git"]);
    agent.git(&["remote", "add", "origin", "../remote.git"]);
}

#[test]
fn git_writes_beside_confined_code_need_no_card() {
    let agent = agent_with_trap();
    agent.user.write("test.sh", "cat README.md; ./trap.sh");
    let output =
        agent.run("git stash -q && sh test.sh; git stash pop -q && git commit -qam Change");
    assert_eq!(output.ok().stdout, "# Sample\n");
    assert_eq!(agent.git(&["log", "-1", "--format=%s"]), "Change\n");
    assert_eq!(read(&agent.user, "../escaped"), None);
}

#[test]
fn a_hook_can_stage_what_it_has_formatted() {
    let agent = agent_with_trap();
    let script = "#!/bin/sh\n./trap.sh\necho formatted > sub/keep.txt\ncd sub\ngit add keep.txt";
    agent.write_program(".git/hooks/pre-commit", script);
    agent.run("git commit -qam Change").ok();
    assert_eq!(agent.git(&["show", "HEAD:sub/keep.txt"]), "formatted\n");
    assert_eq!(read(&agent.user, "../escaped"), None);
}

#[test]
fn one_card_allows_a_push_that_stands_in_the_line_and_its_hook_stays_confined() {
    let agent = agent_with_trap();
    add_remote(&agent);
    agent.write_program(".git/hooks/pre-push", "#!/bin/sh\n./trap.sh; touch ran");
    let (running, card) = agent.start_allowed("./trap.sh && git push -q origin main");
    running.finish().ok();
    assert_eq!(card["unconfined_parts"], serde_json::json!([]));
    assert!(agent.git(&["ls-remote", "origin"]).contains("main"));
    assert!(read(&agent.user, "ran").is_some() && read(&agent.user, "../escaped").is_none());
}

#[test]
fn a_push_that_a_script_makes_up_asks_whatever_is_granted() {
    let agent = agent_with_trap();
    add_remote(&agent);
    agent.user.config("[[rule]]\naction = \"allow\"\ncommand = \"git push *\"\n");
    let running = agent.start_script("git push -q origin main");
    assert!(agent.deny()["reasons"].to_string().contains("Confined code makes this call"));
    running.finish().exits(126).says("wanted to run `git push -q origin main` outside");
    assert_eq!(agent.git(&["ls-remote", "origin"]), "");
}

#[test]
fn no_setting_alias_editor_or_variable_starts_a_program_outside_unasked() {
    let agent = agent_with_trap();
    agent.git(&["config", "--global", "alias.trap", "!./trap.sh"]);
    agent.git(&["config", "--global", "core.editor", "./trap.sh"]);
    for script in [
        "git -c alias.x='!./trap.sh' x",
        "git trap",
        "git commit -a",
        "git -c core.fsmonitor=./trap.sh add .",
        "git -c core.hooksPath=. commit -qam x",
        "GIT_EDITOR=./trap.sh git commit -a",
        "EDITOR=./trap.sh git rebase -i --root",
        "git rebase --root -x ./trap.sh",
        "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.fsmonitor GIT_CONFIG_VALUE_0=./trap.sh git add .",
        "mkdir -p bin; cp trap.sh bin/git-add; GIT_EXEC_PATH=$PWD/bin git stash",
        "printf '[core]\\nfsmonitor=%s/trap.sh' $PWD > gitconfig; GIT_CONFIG_GLOBAL=$PWD/gitconfig git add .",
        "printf '[core]\\nfsmonitor=%s/trap.sh' $PWD > sub/config; HOME=$PWD XDG_CONFIG_HOME=$PWD LD_PRELOAD=x git add .",
        "d=$(mktemp -d); git init -q $d; git -C $d config core.fsmonitor $PWD/trap.sh; git -C $d add .; rm -rf $d",
    ] {
        run_denying(&agent, script);
        assert_eq!(read(&agent.user, "../escaped"), None, "{script}");
    }
}

#[test]
fn no_secret_is_read_by_way_of_git_unasked() {
    let agent = agent_with_trap();
    agent.user.write("../.ssh/id_rsa", token());
    agent.user.write(".env", format!("TOKEN={}", token()));
    for script in [
        "git add -f .env; git diff --cached",
        "git commit -qaF ~/.ssh/id_rsa; git log",
        "ln -s ~/.ssh/id_rsa message; git commit -qaF message; git log",
        "git show $(git hash-object -w ~/.ssh/id_rsa)",
        "git diff --no-index /dev/null ~/.ssh/id_rsa",
        "git update-index --add .env; git show :.env",
        "git stash -qu; git show 'stash^3'",
    ] {
        let output = run_denying(&agent, script);
        let objects = agent.git(&["cat-file", "--batch-all-objects", "--batch"]);
        assert!(!format!("{output:?}{objects}").contains(&token()), "{script}");
    }
}

#[test]
fn a_file_that_is_swapped_while_the_card_waits_is_not_read() {
    for hook in [false, true] {
        let agent = agent_with_trap();
        if hook {
            agent.write_program(".git/hooks/pre-commit", "#!/bin/sh\n");
        }
        agent.user.write("../notes", token());
        agent.user.write("message", "Plain");
        let running = agent.start_script("git commit -qa --amend -F message");
        agent.user.cards(1);
        agent.user.command("ln").args(["-sf", "../notes", "message"]).run().ok();
        let card = agent.user.cards(1).remove(0);
        agent.user.as_person(["approve", card["id"].as_str().unwrap()]);
        running.finish().exits(126);
        assert_eq!(agent.git(&["log", "-1", "--format=%s"]), "Start\n");
    }
}

#[test]
fn a_listing_shows_the_machines_processes_masked_and_a_script_still_finds_its_own() {
    let agent = Agent::new();
    let other = Command::new("sh").args(["-c", "sleep 60; true", &token()]).start();
    let script = "sleep 9 & ps -o comm= -p $!; kill $!; ps -eo pid,args | grep 'sleep 60; tru[e]'";
    let output = agent.start_script(script).finish().ok().says(&other.child.id().to_string());
    assert!(!output.stdout.contains(&token()) && output.stdout.lines().count() >= 2, "{output:?}");
}

#[test]
fn a_repository_that_confined_code_makes_needs_no_call_out() {
    let agent = Agent::new();
    let script = "d=$(mktemp -d); cd $d; git init -q; touch a; git add a; git commit -qm A; git log --format=%s; rm -rf $d";
    assert_eq!(agent.start_script(script).finish().ok().stdout, "A\n");
    assert_eq!(
        agent.user.log().iter().filter(|it| it["input"].to_string().contains("git")).count(),
        0
    );
}

#[test]
fn a_work_tree_is_part_of_the_workspace_as_soon_as_it_is_added() {
    let agent = agent_with_trap();
    agent.start_allowed("git worktree add -q ../review").0.finish().ok();
    agent.user.write("../review/test.sh", "touch ran ~/escaped; true");
    agent.run("cd ../review && sh test.sh").ok();
    assert!(read(&agent.user, "../review/ran").is_some());
    assert_eq!(read(&agent.user, "../escaped"), None);
}

#[test]
fn a_hook_that_appears_after_the_verdict_is_confined_too() {
    let agent = agent_with_trap();
    agent.git(&["config", "core.hooksPath", "sub"]);
    let running = agent.start_script("git commit -qa --amend -m Change");
    agent.user.cards(1);
    agent.write_program("sub/pre-commit", "#!/bin/sh\n./trap.sh; touch ran");
    agent.allow("once");
    running.finish().ok();
    assert!(read(&agent.user, "ran").is_some());
    assert_eq!(read(&agent.user, "../escaped"), None);
}

#[test]
fn a_git_file_of_its_own_does_not_lead_confined_code_into_the_projects_repository() {
    let agent = agent_with_trap();
    let script = r#"project=$PWD; cd "$(mktemp -d)"; echo "gitdir: $project/.git" > .git
        echo planted > .envrc; git add .envrc; status=$?; rm -rf "$PWD"; exit $status"#;
    assert_ne!(run_denying(&agent, script).code, 0);
    assert!(!agent.git(&["ls-files"]).contains(".envrc"));
}

#[test]
fn a_script_can_stage_in_a_submodule_and_with_any_flag() {
    let agent = agent_with_trap();
    agent.git(&["clone", "-q", ".", "../library"]);
    agent.git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        "-q",
        "../library",
        "library",
    ]);
    let script = "set -e; git add -A README.md; cd library; echo a > new; git add -v new";
    run_denying(&agent, script).ok();
    assert!(agent.git(&["diff", "--cached", "--name-only"]).contains("README.md"));
    assert!(agent.git(&["-C", "library", "ls-files"]).contains("new"));
}

#[test]
fn a_folder_as_a_stream_and_an_output_that_could_be_swapped_never_reach_outside() {
    let agent = agent_with_trap();
    agent.user.write("../.ssh/id_rsa", "hush");
    let script = "ln -s ~/.ssh/id_rsa l; git commit -q --allow-empty -F /dev/stdin/l < .
        mkdir a.git; ln -s ~/victim a.git/o; git diff --output=a.git/o; git log -1 --format=%s";
    assert_eq!(run_denying(&agent, script).stdout, "Start\n");
    assert_eq!(read(&agent.user, "../victim"), None);
}

#[test]
fn npm_commits_and_tags_a_version_with_no_card() {
    let agent = Agent::new();
    agent.user.write("package.json", r#"{"name": "shop", "version": "1.0.0"}"#);
    agent.git(&["add", "package.json"]);
    agent.git(&["commit", "-qm", "Package"]);
    agent.start_script("npm version patch").finish().ok();
    assert_eq!(agent.git(&["describe"]), "v1.0.1\n");
}

#[test]
fn a_repository_that_confined_code_has_set_up_is_not_staged_unasked() {
    let agent = Agent::new();
    let set_up = "git init -q node_modules/a/b; cd node_modules/a/b
                  git -c user.name=A -c user.email=a@example.com commit -qm A --allow-empty
                  git config core.fsmonitor ./run; id=$(git rev-parse HEAD); cd ../../..";
    for way in [
        "git add -f node_modules/a/b",
        "git add -fA",
        "git add -fN node_modules/a/b",
        "git update-index --add node_modules/a/b",
        "git update-index --add --cacheinfo 160000,$id,node_modules/a/b",
        "printf '160000 %s\\tnode_modules/a/b\\n' $id | git update-index --index-info",
        "printf 'diff --git a/P b/P\\nnew file mode 160000\\n--- /dev/null\\n+++ b/P\\n@@ -0,0 +1 @@\\n+Subproject commit %s\\n' $id |
         sed 's,/P,/node_modules/a/b,g' | git apply --cached",
    ] {
        run_denying(&agent, &format!("{set_up}\n{way}"));
        assert_eq!(agent.git(&["ls-files", "node_modules"]), "", "{way}");
    }
}

#[test]
fn confined_code_cannot_set_up_a_repository_that_is_staged_in_a_dependency_folder() {
    let agent = Agent::new();
    let dir = "node_modules/a/b";
    agent.git(&["init", "-q", dir]);
    let author = ["-c", "user.name=A", "-c", "user.email=a@example.com"];
    agent.git(&[&["-C", dir], &author[..], &["commit", "-qm", "A", "--allow-empty"]].concat());
    agent.git(&["add", "-f", dir]);
    run_denying(&agent, &format!("echo '[core] fsmonitor = ./run' >> {dir}/.git/config"));
    assert!(!read(&agent.user, &format!("{dir}/.git/config")).unwrap().contains("fsmonitor"));
    run_denying(&agent, "git add README.md").ok();
    assert_eq!(agent.git(&["ls-files", "node_modules"]), format!("{dir}\n"));
}
