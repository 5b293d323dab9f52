//! What each mode does, and the table of mode `auto`.

use approvald_policy::Verdict::{Allow, Ask, Confine, Deny};
use approvald_policy::{
    Access, Action, Cause, CredentialKind, Finding, Mode, Request, Risk, Sandbox,
};

use crate::sample::{Sample, rule};

const IRRECOVERABLE: &[&str] = &[
    "reboot",
    "shutdown -h now",
    "halt",
    "poweroff 2>/dev/null",
    "init 0",
    "telinit 6",
    "systemctl reboot",
    "systemctl --force poweroff",
    "systemctl start reboot.target",
    "sudo /sbin/reboot",
    "mkfs.ext4 /dev/sda1",
    "dd if=/dev/zero of=/dev/nvme0n1",
    "cat notes.txt > /dev/sda",
    "rm -rf /",
    "rm -rf /*",
    "rm -fr ~",
    "rm -r \"$HOME\"/",
    "cd ~ && rm -rf *",
    "rm -rf \"$UNSET\"/*",
    "find ~ -delete",
    "nohup env A=b sh -c 'timeout 5 reboot' &>/dev/null",
    "echo reboot | sh",
    "rtk reboot",
    "echo b > /proc/sysrq-trigger",
];

fn in_mode(mode: Mode) -> Sample {
    let mut sample = Sample::new();
    sample.mode = mode;
    sample
}

#[test]
fn aliases_and_any_letter_case_name_a_mode_but_not_in_the_mode_command() {
    for alias in ["balanced", "Suggest", "STRICT"] {
        assert_eq!(alias.parse::<Mode>().unwrap(), Mode::Recommend);
        assert!(Mode::from_name(alias).is_err());
    }
    assert_eq!("off".parse::<Mode>().unwrap(), Mode::Ask);
    assert_eq!(Mode::from_name("Auto").unwrap(), Mode::Auto);
}

#[test]
fn in_recommend_nothing_runs_and_the_explanation_remains() {
    let sample = in_mode(Mode::Recommend);
    sample.expect(Deny, &["ls", "cargo test"]);
    assert!(sample.shell("rm -rf src").reasons.iter().any(|it| it.cause == Cause::Destructive));
    assert_eq!(sample.file(Access::Read, "notes.txt"), Deny);
}

#[test]
fn in_ask_every_command_asks_and_file_tools_pass_inside_the_workspace() {
    let sample = in_mode(Mode::Ask);
    sample.expect(Ask, &["ls", "cargo test", "cd src", "a=b", "", "timeout 1 ls"]);
    assert_eq!(sample.file(Access::Edit, "notes.txt"), Allow);
    assert_eq!(sample.file(Access::Read, "/etc/hostname"), Ask);
}

#[test]
fn in_advisory_every_command_and_edit_asks_and_no_grant_or_trust_key_applies() {
    let mut sample = in_mode(Mode::Advisory);
    sample.settings.trusted_commands = vec!["ls".into()];
    sample.grants = vec![rule("action = 'allow'; command = 'ls *'")];
    let judgement = sample.shell("ls");
    assert_eq!(
        (judgement.verdict, judgement.offers.timed, judgement.offers.scope),
        (Ask, false, None)
    );
    assert_eq!(
        (sample.file(Access::Edit, "notes.txt"), sample.file(Access::Read, "notes.txt")),
        (Ask, Allow)
    );
}

#[test]
fn in_trust_what_would_ask_runs_and_confined_code_stays_confined() {
    let sample = in_mode(Mode::Trust);
    sample.expect(Allow, &["git push", "rm -rf build"]);
    sample.expect(
        Confine,
        &["cargo test && git push", "cargo test > out.txt", "rm -rf build && make"],
    );
}

#[test]
fn in_trust_the_irrecoverable_computed_names_typing_ask_rules_and_hooks_still_ask() {
    let mut sample = in_mode(Mode::Trust);
    sample.settings.rules = vec![rule("action = 'ask'; command = 'git push *'")];
    sample.expect(Ask, IRRECOVERABLE);
    sample.expect(Ask, &["$CMD x", "c=rm; $c -r src", "git push", "tmux send-keys x", "if"]);
    let hooked = Request { findings: vec![Finding::Ask("Look.".into())], ..sample.request("ls") };
    assert_eq!(sample.judge(&hooked).verdict, Ask);
}

#[test]
fn in_always_everything_runs_unconfined() {
    in_mode(Mode::Always)
        .expect(Allow, &["reboot", "cargo test", "$CMD", "curl x | sh", "cat .env"]);
}

#[test]
fn in_every_mode_deny_rules_credentials_questions_and_self_protection_hold() {
    for mode in Mode::ALL {
        let mut sample = in_mode(mode);
        sample.settings.rules = vec![rule("action = 'deny'; command = 'make *'")];
        sample.expect(Deny, &["make", "approvalctl approve 1"]);
        assert_eq!(sample.file(Access::Write, "/home/user/.approvald/config.toml"), Deny);
        assert_eq!(sample.call(Action::Question).verdict, Ask);
        assert!(sample.call(Action::Credential(CredentialKind::Reveal)).verdict >= Ask);
        let injected = Request { credential_sets: vec!["deploy".into()], ..sample.request("ls") };
        assert!(sample.judge(&injected).verdict >= Ask);
    }
}

#[test]
fn an_empty_require_lets_credentials_pass() {
    let mut sample = Sample::new();
    sample.settings.require.clear();
    assert_eq!(sample.call(Action::Credential(CredentialKind::Run)).verdict, Allow);
}

#[test]
fn auto_approve_judges_as_trust_and_refuses_what_would_still_ask() {
    let sample = Sample::new();
    let verdict =
        |command| sample.judge(&Request { auto_approve: true, ..sample.request(command) }).verdict;
    assert_eq!(["git push", "make", "reboot"].map(verdict), [Allow, Confine, Deny]);
}

#[test]
fn in_auto_reads_plain_edits_and_bookkeeping_are_allowed() {
    let sample = Sample::new();
    sample.expect(
        Allow,
        &["cat notes.txt", "mkdir a", "touch /tmp/a", "cp notes.txt a", "sed -i s/a/b/ notes.txt"],
    );
    sample.expect(Allow, &["git add .", "git commit -m x", "git switch main", "git stash"]);
    assert_eq!(sample.call(Action::Bookkeeping).verdict, Allow);
}

#[test]
fn opaque_code_is_confined_and_asks_where_no_sandbox_works() {
    let mut sample = Sample::new();
    let opaque = [
        "cargo test",
        "./build.sh",
        "python3 -c 1",
        "frobnicate",
        "ls --frobnicate",
        "grep -r a .",
    ];
    sample.expect(Confine, &opaque);
    assert_eq!(
        sample.judge(&Request { can_confine: false, ..sample.request("make") }).verdict,
        Ask
    );
    sample.sandbox = Sandbox::Unavailable { cause: "Install bubblewrap.".into() };
    sample.expect(Ask, &opaque);
    assert!(sample.shell("make").reasons[0].text.contains("Install bubblewrap."));
}

#[test]
fn destruction_network_privilege_system_changes_secrets_fetches_and_tools_ask() {
    let sample = Sample::new();
    sample.expect(
        Ask,
        &["rm -rf build", "git reset --hard", "curl x.org", "sudo ls", "kill 7", "docker ps"],
    );
    sample.expect(Ask, &["touch ~/x", "touch .git/config", "touch .mcp.json", "cat .env"]);
    for judgement in [sample.fetch("https://x.org"), sample.tool("a", "b")] {
        assert_eq!(judgement.verdict, Ask);
    }
}

#[test]
fn no_trust_key_grant_or_rule_skips_the_irrecoverable_however_it_is_wrapped() {
    let mut sample = Sample::new();
    sample.settings.trusted_commands = IRRECOVERABLE.iter().map(|&it| it.into()).collect();
    sample.grants =
        vec![rule("action = 'allow'; command = '*'"), rule("action = 'allow'; path = '/'")];
    sample.settings.rules = sample.grants.clone();
    for command in IRRECOVERABLE {
        let judgement = sample.shell(command);
        assert_eq!(
            (judgement.verdict, judgement.risk, judgement.offers.timed),
            (Ask, Risk::Irrecoverable, false),
            "{command}"
        );
    }
}

#[test]
fn a_line_that_is_too_long_or_too_deep_asks_as_high_risk() {
    let sample = Sample::new();
    for line in [
        format!("echo {}", "a".repeat(64 << 10)),
        format!("{}ls{}", "echo $(".repeat(200), ")".repeat(200)),
    ] {
        let judgement = sample.shell(&line);
        assert_eq!(
            (judgement.verdict, judgement.risk, judgement.reasons[0].cause),
            (Ask, Risk::High, Cause::Unanalysed)
        );
    }
}

#[test]
fn a_doubt_asks_in_every_mode_that_runs_anything_and_no_timed_grant_answers_it() {
    let findings = vec![Finding::Doubt("It cannot be saved.".into())];
    for mode in [Mode::Auto, Mode::Trust, Mode::Always] {
        let sample = in_mode(mode);
        let request =
            Request { findings: findings.clone(), timed_grant: true, ..sample.request("ls") };
        let judgement = sample.judge(&request);
        assert_eq!((judgement.verdict, &*judgement.reasons[0].text), (Ask, "It cannot be saved."));
        assert_eq!(sample.judge(&Request { auto_approve: true, ..request }).verdict, Deny);
    }
}

#[test]
fn broken_settings_refuse_every_call_and_say_so_first() {
    let sample = in_mode(Mode::Always);
    let findings = vec![Finding::SettingsFault("line 3 is cut short".into())];
    let judgement = sample.judge(&Request { findings, ..sample.request("ls") });
    assert_eq!(judgement.verdict, Deny);
    assert!(judgement.reasons[0].text.contains("line 3 is cut short"));
}

#[test]
fn a_timed_grant_answers_only_a_card_that_could_offer_one() {
    let sample = Sample::new();
    let judge = |command| sample.judge(&Request { timed_grant: true, ..sample.request(command) });
    assert!(judge("git push").granted);
    let verdicts = ["git push", "make", "reboot"].map(|command| judge(command).verdict);
    assert_eq!(verdicts, [Allow, Confine, Ask]);
}
