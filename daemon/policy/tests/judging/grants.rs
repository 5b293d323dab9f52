//! What a card offers, and how far each offer reaches.

use approvald_policy::Verdict::{Allow, Ask, Confine};
use approvald_policy::{Mode, Request, Rule, Sandbox};

use crate::corpus;
use crate::sample::{Sample, rule};

/// Takes the session grant that `command`'s card offers, and returns how it is spelled out.
fn grant(sample: &mut Sample, command: &str) -> String {
    let scope = sample.shell(command).offers.scope.unwrap();
    sample.grants.extend(scope.0.clone());
    scope.to_string()
}

#[test]
fn every_offer_answers_the_card_that_made_it_also_after_a_trip_through_the_config() {
    let mut sample = Sample::new();
    let commands = [corpus::cases(), corpus::tricky(), corpus::examples()].concat();
    let mut offered = 0;
    for (mode, sandbox) in [
        (Mode::Auto, sample.sandbox.clone()),
        (Mode::Ask, sample.sandbox.clone()),
        (Mode::Auto, Sandbox::Off),
    ] {
        sample.mode = mode;
        sample.sandbox = sandbox;
        for (command, _) in &commands {
            let offers = sample.shell(command).offers;
            if let Some(scope) = offers.scope {
                let saved = |rule| toml::from_str::<Rule>(&toml::to_string(rule).unwrap()).unwrap();
                sample.grants = scope.0.iter().map(saved).collect();
                let judgement = sample.shell(command);
                assert!(judgement.granted, "{mode}: {command}: {scope}: {:?}", judgement.reasons);
                sample.grants.clear();
                offered += 1;
            }
            if let Some(key) = offers.trust_key {
                sample.settings.trusted_commands = vec![key];
                assert!(sample.shell(command).verdict < Ask, "{mode}: {command}");
                sample.settings.trusted_commands.clear();
            }
        }
    }
    assert!(offered > 500);
}

#[test]
fn a_scope_covers_routine_uses_and_nothing_of_high_risk() {
    let mut sample = Sample::new();
    assert_eq!(grant(&mut sample, "gh issue comment 1 -b Done"), "gh issue comment *");
    sample.expect(Allow, &["gh issue comment 2 --body Again"]);
    sample.expect(
        Ask,
        &["gh issue comment 1 -F .env", "gh issue comment 1 -R a/b", "gh issue comment 1 --web"],
    );
}

#[test]
fn a_grant_for_a_read_never_covers_a_write() {
    let mut sample = Sample::new();
    assert_eq!(grant(&mut sample, "gh api user"), "read-only queries to this project's remotes");
    assert_eq!(grant(&mut sample, "curl https://x.org/a"), "host:x.org (downloading from x.org)");
    sample.expect(Allow, &["gh pr list", "curl -s https://x.org/b"]);
    sample.expect(
        Ask,
        &[
            "gh api -X POST user",
            "curl -d a https://x.org",
            "curl -o ~/a https://x.org",
            "curl https://y.org",
        ],
    );
    sample.mode = Mode::Ask;
    grant(&mut sample, "sed -n 1p notes.txt");
    sample.expect(Ask, &["sed -i 1d notes.txt", "sed -n 1p .env"]);
}

#[test]
fn high_risk_credentials_and_inline_code_get_no_scope() {
    let mut sample = Sample::new();
    sample.sandbox = Sandbox::Off;
    for command in ["rm -rf .git", "cat .env", "python3 -c 1", "sudo ls", "touch ~"] {
        assert_eq!(sample.shell(command).offers.scope, None, "{command}");
    }
    assert_eq!(sample.shell("rm -rf build").offers.trust_key, None);
    let injected = Request { credential_sets: vec!["a".into()], ..sample.request("make") };
    let offers = sample.judge(&injected).offers;
    assert_eq!((offers.timed, offers.scope, offers.trust_key), (true, None, None));
}

#[test]
fn where_no_sandbox_works_a_scope_names_the_subcommand() {
    let mut sample = Sample::new();
    sample.sandbox = Sandbox::Off;
    assert_eq!(grant(&mut sample, "cargo test --lib"), "cargo test *");
    sample.expect(Allow, &["cargo test a"]);
    sample.expect(Ask, &["cargo run"]);
    assert_eq!(grant(&mut sample, "ls --frobnicate"), "ls --frobnicate");
}

#[test]
fn grants_rules_and_trust_keys_lift_confinement_only_where_given_for_that() {
    let mut sample = Sample::new();
    sample.settings.rules = vec![rule("action = 'allow'; command = 'cargo test *'")];
    sample.settings.trusted_commands = vec!["cargo test".into()];
    let unconfined = Request { unconfined: true, ..sample.request("cargo test") };
    sample.expect(Confine, &["cargo test"]);
    sample.expect(Ask, &["cargo test && mkdir ~/elsewhere"]);
    let card = sample.judge(&unconfined);
    assert_eq!(card.verdict, Ask);
    sample.grants = card.offers.scope.unwrap().0;
    assert_eq!(sample.judge(&unconfined).verdict, Allow);
    sample.expect(Allow, &["cargo test"]);
    sample.expect(Confine, &["cargo build", "cargo test && cargo build"]);
    sample.grants.clear();
    sample.settings.trusted_commands.extend(card.offers.trust_key);
    assert_eq!(sample.judge(&unconfined).verdict, Allow);
}

#[test]
fn a_lone_run_that_raises_its_own_card_passes() {
    let mut sample = Sample::new();
    for mode in [Mode::Auto, Mode::Ask] {
        sample.mode = mode;
        sample.expect(
            Allow,
            &[
                "approvalctl run --unconfined -- npm install",
                "approvalctl run --set a -- 'make deploy'",
            ],
        );
        sample
            .expect(Ask, &["approvalctl run --unconfined -- ls; rm a", "approvalctl run -- rm a"]);
    }
}
