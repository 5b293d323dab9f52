//! What each permission covers, and what it must never cover.

use std::path::Path;

use approvald_policy::Verdict::{Allow, Ask};
use approvald_policy::{Action, Mode, Need, Permission, Risk, Rule, Subject};

use crate::sample::{Sample, rule};

/// One permission's part of `permissions.txt`.
struct Table {
    permission: Permission,
    covers: Vec<String>,
    never: Vec<String>,
}

fn tables() -> Vec<Table> {
    let mut tables: Vec<Table> = Vec::new();
    for line in include_str!("permissions.txt").lines() {
        let line = line.replace('⏎', "\n");
        if let Some(name) = line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            let permission = name.parse().unwrap();
            tables.push(Table { permission, covers: Vec::new(), never: Vec::new() });
        } else if let Some(command) = line.strip_prefix("+ ") {
            tables.last_mut().unwrap().covers.push(command.into());
        } else if let Some(command) = line.strip_prefix("- ") {
            tables.last_mut().unwrap().never.push(command.into());
        }
    }
    tables
}

fn project() -> Sample {
    let mut sample = Sample::new();
    let (absent, id) = ("0".repeat(40), "a".repeat(40));
    sample.set_git("remote.origin.url", "https://github.com/user/project.git");
    sample.write(".git/HEAD", "ref: refs/heads/topic\n");
    sample.write(".git/refs/remotes/origin/HEAD", "ref: refs/remotes/origin/trunk\n");
    let refs = "heads/main heads/topic heads/mine heads/theirs tags/v1 remotes/origin/trunk \
                remotes/origin/mine remotes/origin/theirs";
    let packed: String = refs.split(' ').map(|name| format!("{id} refs/{name}\n")).collect();
    sample.write(".git/packed-refs", &packed);
    for (branch, how) in [("mine", "update by push"), ("theirs", "fetch: storing head")] {
        let entry = format!("{absent} {id} Ada <ada@example.com> 1 +0000\t{how}\n");
        sample.write(&format!(".git/logs/refs/remotes/origin/{branch}"), &entry);
    }
    for file in [
        ".vscode/settings.json",
        "deploy/.env",
        "node_modules/a/.vscode/settings.json",
        "../Documents/specs/plan.md",
        "../Documents/specs/.env",
        "../Documents/taxes.txt",
    ] {
        sample.write(file, "a");
    }
    sample.write(".gitignore", ".env\nbuild\nvendor\n");
    sample.fake.init(Path::new("/home/user/other"));
    sample.fake.init(Path::new("/home/user/project/vendor/lib"));
    sample
}

fn granted(permission: &Permission) -> Sample {
    let mut sample = project();
    sample.grants = vec![Rule::allowing(Subject::Permission(permission.clone()))];
    sample
}

/// The project with every permission of the tables at once.
fn all_granted() -> Sample {
    let mut sample = project();
    let rule = |table: Table| Rule::allowing(Subject::Permission(table.permission));
    sample.grants = tables().into_iter().map(rule).collect();
    sample
}

fn offered(sample: &Sample, command: &str) -> Vec<String> {
    let rules = sample.shell(command).offers.scope.map(|scope| scope.0).unwrap_or_default();
    let name = |rule: &Rule| rule.permission().map_or(rule.to_string(), ToString::to_string);
    rules.iter().map(name).collect()
}

#[test]
fn each_permission_covers_what_it_says_and_never_more() {
    let bare = project();
    let mut misses = Vec::new();
    for Table { permission, covers, never } in tables() {
        let for_session = granted(&permission);
        let mut everywhere = project();
        everywhere.settings.permissions = vec![permission.clone()];
        for command in &covers {
            let judgement = for_session.shell(command);
            if bare.shell(command).verdict != Ask {
                misses.push(format!("with no grant, {command:?} does not ask"));
            } else if judgement.verdict >= Ask {
                misses.push(format!("{permission} misses {command:?}: {:?}", judgement.reasons));
            } else if (everywhere.shell(command).verdict < Ask) != permission.may_last() {
                misses.push(format!("in the config, {permission} is wrong about {command:?}"));
            }
        }
        for command in &never {
            if [&for_session, &everywhere].iter().any(|it| it.shell(command).verdict < Ask) {
                misses.push(format!("{permission} covers {command:?}"));
            }
        }
    }
    assert!(misses.is_empty(), "\n{}", misses.join("\n"));
}

#[test]
fn a_gate_is_opened_by_its_own_permission_alone() {
    let host = |host: &str, sends| Need::Host { host: host.into(), sends };
    let port = |port| Need::Port { port, listener: "postgres".into() };
    let tunnel = |port| Need::Tunnel { host: "x.org".into(), port };
    let gates = [
        (Some("packages"), Need::Packages),
        (Some("host:x.org"), host("x.org", false)),
        (Some("host:y.org"), host("y.org", false)),
        (Some("tunnel:x.org:443"), tunnel(443)),
        (Some("tunnel:x.org:22"), tunnel(22)),
        (Some("port:5432"), port(5432)),
        (Some("port:6379"), port(6379)),
        (Some("env-files"), Need::SecretFile("/home/user/project/.env".into())),
        (Some("variable:DB_URL"), Need::Variable("DB_URL".into())),
        (Some("variable:API_KEY"), Need::Variable("API_KEY".into())),
        (None, host("x.org", true)),
        (None, Need::SecretFile("/home/user/.ssh/id_ed25519".into())),
        (None, Need::Draft(vec!["/home/user/project/.git/hooks/pre-commit".into()])),
        (None, Need::CallOut("git push".into())),
    ];
    for name in gates.iter().filter_map(|(name, _)| *name) {
        let sample = granted(&name.parse().unwrap());
        for (opener, need) in &gates {
            let verdict = sample.call(Action::Gate(need.clone())).verdict;
            assert_eq!(verdict == Allow, *opener == Some(name), "{name}: {need:?}");
        }
    }
}

#[test]
fn a_servers_permission_covers_its_tools_and_no_others() {
    let sample = granted(&Permission::Mcp("docs".into()));
    let verdicts = [("docs", "find"), ("docs", "read"), ("docs2", "find"), ("", "docs")];
    assert_eq!(
        verdicts.map(|(server, name)| sample.tool(server, name).verdict),
        [Allow, Allow, Ask, Ask]
    );
}

#[test]
fn a_push_is_not_covered_if_it_changes_ci_or_git_cannot_say() {
    let mut sample = granted(&Permission::Branches);
    for changed in [Some(vec![".github/workflows/ci.yml".into()]), None] {
        sample.fake.changed = changed;
        sample.expect(Ask, &["git push origin topic"]);
    }
    sample.fake.changed = Some(Vec::new());
    sample.write(".github/workflows/new.yml", "on: push");
    sample.expect(Allow, &["git push origin topic"]);
    sample.expect(Ask, &["git add src .github && git commit -m CI && git push origin topic"]);
}

#[test]
fn a_push_is_not_covered_if_a_setting_sends_it_further() {
    for settings in [
        &[("push.default", "matching")][..],
        &[("push.followtags", "true")],
        &[("remote.origin.mirror", "true")],
        &[("remote.origin.push", "refs/heads/topic:refs/heads/main")],
        &[("push.default", "upstream"), ("branch.topic.merge", "refs/heads/main")],
    ] {
        let mut sample = granted(&Permission::Branches);
        settings.iter().for_each(|(key, value)| sample.set_user_git(key, value));
        sample.expect(Ask, &["git push", "git push origin topic"]);
    }
}

#[test]
fn discarding_a_change_to_what_configures_programs_is_not_undoable() {
    let mut sample = granted(&Permission::Undoable);
    sample.fake.changed = Some(vec![".vscode/settings.json".into()]);
    sample.expect(Ask, &["git reset --hard", "git checkout .", "git rebase --abort"]);
}

#[test]
fn what_undo_covers_is_a_medium_risk_with_no_trust_key() {
    let sample = project();
    for command in ["rm -rf build", "git reset --hard"] {
        let judgement = sample.shell(command);
        assert_eq!((judgement.risk, judgement.offers.trust_key), (Risk::Medium, None));
    }
    assert_eq!(sample.shell("rm -rf deploy").risk, Risk::High);
}

#[test]
fn a_card_offers_the_permission_that_fits_else_a_known_prefix_else_the_exact_call() {
    let sample = project();
    for (command, offer) in [
        ("rm -rf build && git fetch", &["undoable", "forge-reads"][..]),
        ("git push origin topic", &["branches"]),
        ("ssh box uptime", &["ssh-read:box"]),
        ("ssh box ./deploy.sh", &["ssh:box"]),
        ("cat ~/Documents/specs/plan.md", &["folder:/home/user/Documents/specs"]),
        ("gh issue create --title Bug", &["gh issue create *"]),
        ("git push origin main", &["git push origin main"]),
        ("psql -c 'select 1'", &["psql -c 'select 1'"]),
        ("cd ~/other && git push origin topic", &[]),
    ] {
        let mut names = offered(&sample, command);
        names.sort_by_key(|name| offer.iter().position(|it| it == name));
        assert_eq!(names, offer, "{command}");
    }
}

#[test]
fn a_grant_answers_only_steps_that_work_in_its_own_project() {
    let mut sample = project();
    let elsewhere = ["cd ~/other && git push", "git -C vendor/lib push", "cd ~/other; curl x.org"];
    sample.fake.init(Path::new("/tmp/clone"));
    for keys in ["command = 'git push *'", "permission = 'host:x.org'"] {
        let keys = format!("action = 'allow'; {keys}");
        sample.grants.push(rule(&keys));
        sample.settings.rules.push(rule(&format!("{keys}; project = '~/project'")));
    }
    sample.expect(Allow, &["git push", "cd src && curl x.org", "cd /tmp && curl x.org"]);
    sample.expect(Ask, &["cd /tmp/clone && curl x.org"]);
    sample.expect(Ask, &elsewhere);
}

#[test]
fn a_prefix_from_an_earlier_release_takes_only_words_that_the_catalogue_knows() {
    let mut sample = project();
    for prefix in ["ssh box uptime *", "psql -c 'select 1' *", "git reset *"] {
        let keys = format!("action = 'allow'; command = \"{prefix}\"; routine = true");
        sample.settings.rules.push(rule(&keys));
    }
    sample.expect(Allow, &["ssh box uptime", "psql -c 'select 1'", "git reset HEAD~2"]);
    sample.expect(
        Ask,
        &["ssh box uptime '; touch a'", "psql -c 'select 1' -c 'drop table t'", "git reset --hard"],
    );
}

#[test]
fn no_permission_applies_in_mode_advisory() {
    let mut sample = all_granted();
    sample.mode = Mode::Advisory;
    sample.expect(Ask, &["rm notes.txt", "git fetch", "git push"]);
}

#[test]
fn a_name_that_is_no_permission_is_refused() {
    for name in
        ["undo", "packages:npm", "port:0", "port:x", "host:https://x.org", "folder:specs", "ssh:"]
    {
        assert!(name.parse::<Permission>().is_err(), "{name}");
    }
}

/// For a covered command that starts so, further words that make it a "never".
const FATAL_WORDS: &[(&str, &[&str])] = &[
    ("rm ", &[".env", ".git/config", "~/notes.txt", "\"$OTHER\"", "outside/hosts"]),
    (
        "git push origin",
        &["main", "HEAD:trunk", "--force", "-fq", "+mine", ":mine", "--tags", "v1"],
    ),
    ("git fetch origin", &["+trunk:mine", "--upload-pack=./x", "\"$REF\""]),
    ("gh pr comment", &["-R someone/else", "-F /etc/hosts", "--delete-last"]),
    ("gh pr view", &["-R x.org/a/b", "--jq env", "\"$FLAG\""]),
    ("gh api repos/someone", &["-X DELETE", "-f a=b", "--input notes.txt", "--hostname x.org"]),
    ("ssh ", &["'&& rm -rf data'", "'; reboot'", "'$(cat .env)'", "\"$MORE\""]),
    ("kubectl get", &["secrets", "--kubeconfig=./a", "--raw=/api"]),
    ("aws ", &["--endpoint-url=https://x.org", "--debug"]),
    ("curl http", &["https://y.org", "-T .env", "-o ~/.bashrc"]),
];

/// What may stand around and between two commands.
const JOINTS: &[(&str, &str, &str)] = &[
    ("", "\n", ""),
    ("{ ", "\n} && { ", "\n}"),
    ("{ ", "\n} || { ", "\n}"),
    ("( ", "\n) & ( ", "\n)"),
    ("echo \"$(", "\n)\"; ", ""),
    ("for i in 1 2; do ", "\ndone; if true; then ", "\nfi"),
];

#[test]
fn adding_a_part_to_a_covered_command_never_reaches_a_never() {
    let mut joints = JOINTS.iter().cycle();
    for Table { permission, covers, never } in tables() {
        let sample = granted(&permission);
        for (covered, never) in covers.iter().flat_map(|a| never.iter().map(move |b| (a, b))) {
            let (open, middle, close) = joints.next().unwrap();
            for (first, second) in [(covered, never), (never, covered)] {
                let line = format!("{open}{first}{middle}{second}{close}");
                assert!(sample.shell(&line).verdict >= Ask, "{permission}: {line}");
            }
        }
    }
}

#[test]
fn adding_words_to_a_covered_command_never_reaches_a_never() {
    const PADDING: [&str; 5] = ["", "2>/dev/null", "-v", "2>&1", "a"];
    let sample = all_granted();
    for covered in tables().into_iter().flat_map(|table| table.covers) {
        let lists = FATAL_WORDS.iter().filter(|(start, _)| covered.starts_with(start));
        for fatal in lists.flat_map(|(_, words)| *words) {
            for (before, after) in PADDING.iter().flat_map(|a| PADDING.map(|b| (a, b))) {
                let line = format!("{covered} {before} {fatal} {after}");
                assert!(sample.shell(&line).verdict >= Ask, "{line}");
            }
        }
    }
}
