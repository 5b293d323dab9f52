//! What a proof depends on besides the words: files, links, `PATH` and git's settings.

use approvald_policy::Verdict::{Allow, Ask, Confine};
use approvald_policy::{Access, Impact, Request, Snapshot};

use crate::sample::{SEARCH_PATH, Sample};

#[test]
fn the_strictest_part_decides_and_each_part_names_its_bytes_and_reasons() {
    let line = "echo é | wc -l && make; echo $(rm notes.txt)";
    let judgement = Sample::new().shell(line);
    let parts: Vec<_> =
        judgement.parts.iter().map(|it| (&line[it.span.clone()], it.verdict, it.opaque)).collect();
    assert_eq!(judgement.verdict, Ask);
    assert_eq!(
        parts[1..],
        [
            ("wc -l", Allow, false),
            ("make", Confine, true),
            ("echo $(rm notes.txt)", Allow, false),
            ("rm notes.txt", Ask, false)
        ]
    );
    assert!(judgement.reasons[0].text.contains("notes.txt"));
}

#[test]
fn quoted_text_is_data_and_what_does_not_parse_asks() {
    let sample = Sample::new();
    sample.expect(Allow, &["echo '$(reboot)' \"a; rm b\""]);
    sample.expect(Ask, &["echo 'a", "ls >", "ls )", "ls \0"]);
}

#[test]
fn what_zsh_would_read_differently_is_not_proved() {
    Sample::new().expect(Confine, &["cat =ls", "f=a; echo $f[1]", "f='a b'; ls $f", "echo $=f"]);
}

#[test]
fn a_path_that_an_earlier_part_changes_is_unresolved() {
    let sample = Sample::new();
    sample.expect(Allow, &["cat a; ln -s src a"]);
    sample.expect(Confine, &["ln -s src a; cat a/main.rs"]);
}

#[test]
fn what_is_known_to_fail_in_the_sandbox_asks() {
    let sample = Sample::new();
    sample.expect(Ask, &["python3 ~/other/a.py", "cd ~/other && make", "npm install"]);
    sample.expect(Confine, &["make && git status", "python3 /usr/share/a.py"]);
}

#[test]
fn a_known_name_is_not_known_where_confined_code_could_have_written_it() {
    let mut sample = Sample::new();
    sample.write("build/ls", "#!/bin/sh\n");
    sample.link("../bin/ls", "/home/user/project/build/ls");
    sample.write("../.asdf/shims/ls", "#!/bin/sh\n");
    let verdict = |dir: &str, command| {
        let search_path = format!("{dir}:{SEARCH_PATH}");
        sample.judge(&Request { search_path, ..sample.request(command) }).verdict
    };
    for dir in ["/home/user/.asdf/shims", "/home/user/project/build", "build", "/home/user/bin"] {
        assert_eq!((verdict(dir, "ls"), verdict(dir, "cat notes.txt")), (Confine, Allow), "{dir}");
    }
    assert_eq!(verdict("build", "cp build/ls build/wc; wc"), Confine);
}

#[test]
fn git_is_not_proved_where_a_setting_would_start_a_program() {
    for (setting, command) in [
        ("core.fsmonitor", "git status"),
        ("diff.external", "git diff"),
        ("diff.x.textconv", "git show"),
        ("filter.x.clean", "git status"),
        ("core.pager", "git log"),
        ("gpg.program", "git log"),
    ] {
        let mut sample = Sample::new();
        sample.expect(Allow, &[command]);
        sample.set_git(setting, "./program");
        sample.expect(Confine, &[command]);
    }
}

#[test]
fn the_users_own_pager_and_unused_filters_do_not_stop_a_proof() {
    let mut sample = Sample::new();
    sample.set_user_git("core.pager", "delta");
    sample.set_user_git("filter.strip.clean", "strip");
    sample.expect(Allow, &["git diff"]);
    sample.write("src/.gitattributes", "* filter=strip\n");
    sample.expect(Confine, &["git diff"]);
}

#[test]
fn a_commit_runs_outside_the_sandbox_and_its_hooks_inside() {
    let mut sample = Sample::new();
    sample.write(".git/hooks/pre-commit", "#!/bin/sh\n");
    let judgement = sample.shell("git add . && git commit -m x");
    assert_eq!((judgement.verdict, judgement.conditions.hooks_only), (Confine, true));
    sample.expect(Allow, &["git add ."]);
}

#[test]
fn a_remote_address_with_a_password_is_a_secret() {
    let mut sample = Sample::new();
    sample.set_git("remote.origin.url", "https://me:word@example.com/a.git");
    sample.expect(Ask, &["git remote -v", "git config -l"]);
    sample.expect(Allow, &["git config user.name"]);
}

#[test]
fn one_path_policy_serves_arguments_redirections_and_file_tools() {
    let mut sample = Sample::new();
    sample.settings.workspace_redirects = true;
    sample.link("dangling", "/etc/missing");
    for (path, verdict) in [
        ("a", Allow),
        ("/tmp/a", Allow),
        ("../a", Ask),
        ("outside/a", Ask),
        ("dangling", Ask),
        (".git/a", Ask),
    ] {
        sample.expect(verdict, &[&format!("touch {path}"), &format!("echo > {path}")]);
        assert_eq!(sample.file(Access::Write, path), verdict, "{path}");
    }
    assert_eq!(
        [".env", "~/.ssh/id_ed25519"].map(|path| sample.file(Access::Read, path)),
        [Ask, Ask]
    );
}

#[test]
fn a_search_is_proved_only_while_it_skips_every_secret() {
    let mut sample = Sample::new();
    assert_eq!(sample.file(Access::Search, "."), Allow);
    sample.write(".gitignore", "!.env\n");
    assert_eq!(sample.file(Access::Search, "."), Ask);
    sample.expect(Confine, &["rg TOKEN"]);
    sample.write("src/a --pre=x", "");
    sample.expect(Confine, &["find src | xargs wc"]);
}

#[test]
fn dropping_or_joining_stderr_changes_no_verdict() {
    let sample = Sample::new();
    for end in ["2>/dev/null", "2>> /dev/null", "2> '/dev/null'", "2>&1"] {
        for (command, verdict) in [("ls", Allow), ("make", Confine), ("rm notes.txt", Ask)] {
            sample.expect(verdict, &[&format!("{command} {end}")]);
        }
    }
}

#[test]
fn other_redirections_ask_unless_workspace_redirects_is_set() {
    let mut sample = Sample::new();
    let lines =
        ["ls >/dev/null", "ls &>/dev/null", "ls >/dev/null 2>&1", "ls > a", "ls 2>> /tmp/a"];
    sample.expect(Ask, &lines);
    sample.settings.workspace_redirects = true;
    sample.expect(Allow, &lines);
    sample.expect(Confine, &["make > log"]);
}

#[test]
fn remote_reads_allows_only_queries_to_the_projects_remotes() {
    let mut sample = Sample::new();
    sample.set_git("remote.origin.url", "git@github.com:us/app.git");
    let reads = [
        "git fetch origin",
        "gh pr view 1",
        "gh run list -R us/app",
        "gh api repos/us/app/pulls",
        "gh api -X GET search/issues -f q=a",
        "gh api graphql -f query='{ viewer { login } }'",
    ];
    sample.expect(Ask, &reads);
    sample.settings.remote_reads = true;
    sample.expect(Allow, &reads);
    sample.expect(
        Ask,
        &[
            "git fetch https://x.org/a",
            "git push",
            "gh pr merge 1",
            "gh pr view -R them/app",
            "gh pr view -w",
        ],
    );
    sample.expect(
        Ask,
        &[
            "gh api repos/us/app/issues -f title=a",
            "gh api -XDELETE user",
            "gh api graphql -f query='mutation { a }'",
        ],
    );
    sample.expect(
        Ask,
        &[
            "gh api graphql -F query=@notes.txt",
            "gh api https://x.org",
            "gh api --hostname x.org user",
            "gh auth token",
            "gh pr view -q env",
        ],
    );
}

#[test]
fn rtk_is_transparent_unless_its_data_directory_is_another() {
    let sample = Sample::new();
    for start in [
        "rtk",
        "/usr/bin/rtk",
        "env TOKENLESS_AGENT_ID=a TOKENLESS_DATA_DIR=/home/user/.tokenless /usr/bin/rtk",
    ] {
        for (command, verdict) in
            [("git status", Allow), ("cargo test", Confine), ("git push", Ask)]
        {
            sample.expect(verdict, &[&format!("{start} {command}")]);
        }
    }
    sample.expect(Ask, &["env TOKENLESS_DATA_DIR=/tmp/x /usr/bin/rtk ls"]);
}

#[test]
fn a_judgement_says_what_to_save_what_is_at_stake_and_which_programs_were_proved() {
    let sample = Sample::new();
    let notes = sample.root.join("notes.txt");
    assert_eq!(
        sample.shell("cp README.md notes.txt").conditions.snapshot,
        Snapshot { written: vec![notes.clone()], ..Snapshot::default() }
    );
    assert!(sample.shell("make").conditions.snapshot.whole);
    let of_git = Snapshot { git: true, ..Snapshot::default() };
    for line in ["git branch -d old", "git stash drop", "git tag -d v1", "git commit --amend -m x"]
    {
        let snapshot = sample.shell(line).conditions.snapshot;
        assert_eq!(Snapshot { whole: false, ..snapshot }, of_git, "{line}");
    }
    assert_eq!(
        sample.shell("rm *.txt").impacts,
        [Impact::Delete { paths: vec![notes], recursive: false }]
    );
    assert!(sample.shell("rm notes.txt \"$f\"").impacts.contains(&Impact::DeleteUnknown));
    assert!(sample.shell("ls | wc").conditions.read_only.unwrap()[1].ends_with("wc"));
    assert!(sample.shell("touch a").conditions.read_only.is_none());
}

#[test]
fn a_folder_of_path_that_cannot_be_entered_is_passed_over_unless_it_is_the_projects() {
    let mut sample = Sample::new();
    sample.fake.denied = vec!["/root".into(), sample.root.join("build")];
    sample.fake.unreadable.push("/opt".into());
    let verdict = |dir: &str| {
        let search_path = format!("{dir}:{SEARCH_PATH}");
        sample.judge(&Request { search_path, ..sample.request("mkdir a && ls") }).verdict
    };
    assert_eq!(["/root/.cargo/bin", "build", "/opt/bin"].map(verdict), [Allow, Confine, Confine]);
}

#[test]
fn a_process_listing_runs_outside_the_sandbox_to_be_masked() {
    let judgement = Sample::new().shell("ps aux | grep node");
    assert_eq!((judgement.verdict, judgement.conditions.hooks_only), (Confine, true));
    assert_eq!(judgement.conditions.snapshot, Snapshot::default());
}
