//! What each kind of grant covers, and when it ends.
#![cfg(test)]

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use approvald_harness::{Running, Runs, TestHome, eventually};

const PUSH: &str = "git push origin main";
const FETCH: &str = "curl https://example.com/a";
const SETS: &str = "[credentials.a]\nA = { command = [\"true\"] }\n[credentials.b]\nB = { command = [\"true\"] }\n";

fn grant(site: &TestHome, reach: &str, command: &str) {
    let (asker, code) = site.queued(["--session", "s", "--", command]);
    site.as_person(["approve", &code, "--for", reach]).ok();
    asker.finish().ok();
}

fn is_covered(site: &TestHome, session: &str, command: &str) -> bool {
    site.ctl(["--json", "ask", "--session", session, "--", command]).start().json()["outcome"]
        == "allowed"
}

fn grants(site: &TestHome) -> Vec<serde_json::Value> {
    site.ctl(["--json", "grants"]).run().ok().json().as_array().unwrap().clone()
}

/// A shell that owns session `s`, and asks about `PUSH` so many times.
/// Its asker outlives it until its card is withdrawn, so wait for that before the site goes.
fn other_owner(site: &TestHome, times: usize) -> Running {
    let ask = site.ctl(["--json", "ask", "--session", "s", "--", PUSH]);
    site.command("sh")
        .args(["-c", &format!("{} true", "\"$@\";".repeat(times)), "sh"])
        .arg(ask.get_program())
        .args(ask.get_args())
        .start()
}

#[test]
fn a_timed_grant_covers_only_a_repeat_from_the_same_live_session() {
    let site = TestHome::with_passphrase();
    grant(&site, "timed", PUSH);
    assert!(is_covered(&site, "s", PUSH));
    assert_eq!(site.log().pop().unwrap()["channel"], "grant");
    assert!(!is_covered(&site, "s", "git push origin other"));
    assert!(!is_covered(&site, "other", PUSH));
    assert_eq!(
        site.ctl(["--json", "ask", "--session", "s", "--", PUSH])
            .current_dir(site.project.join("sub"))
            .start()
            .json()["type"],
        "queued"
    );
    assert_eq!(other_owner(&site, 1).json()["type"], "queued");
    site.cards(0);
    assert_eq!(
        site.command("git").args(["status", "--porcelain", "--ignored"]).run().ok().stdout,
        ""
    );
}

#[tokio::test]
async fn a_timed_grant_covers_only_the_same_credential_sets() {
    use approvald_sdk::{Reach, Request, Session, Step};
    let site = TestHome::with_passphrase();
    site.config(SETS);
    let (asker, person) = (site.asker().await, site.person().await);
    let ask = |sets: &[&str]| {
        let credential_sets = sets.iter().map(|set| (*set).into()).collect();
        asker.start(Request {
            credential_sets,
            ..Request::shell("ls", &site.project).in_session(Session::new("editor", "s"))
        })
    };
    let mut first = ask(&["a"]);
    let Step::Queued(card) = first.next().await.unwrap() else { panic!("no card") };
    assert_eq!(
        (card.credentials[0].variables.as_slice(), card.offer(Reach::Session)),
        (&["A".to_owned()][..], None)
    );
    person.allow(&card, Reach::Timed).await.unwrap();
    assert!(
        matches!(ask(&["a"]).next().await.unwrap(), Step::Decided(decision) if decision.outcome().goes_ahead())
    );
    for sets in [&["b"][..], &["a", "b"]] {
        assert!(matches!(ask(sets).next().await.unwrap(), Step::Queued(_)), "{sets:?}");
    }
}

#[test]
fn a_timed_grant_expires() {
    let site = TestHome::with_passphrase();
    // On a busy machine a short grant can end before it is tried. Then a longer one is given.
    let mut ttl = Duration::from_secs(1);
    loop {
        site.config(&format!("approval.ttl_secs = {}", ttl.as_secs()));
        let before_grant = Instant::now();
        grant(&site, "timed", PUSH);
        if is_covered(&site, "s", PUSH) {
            break;
        }
        assert!(before_grant.elapsed() >= ttl, "the grant ended before its time");
        ttl *= 2;
    }
    thread::sleep(ttl + Duration::from_millis(100));
    assert!(!is_covered(&site, "s", PUSH));
    assert!(grants(&site).is_empty());
}

#[test]
fn a_grant_ends_when_its_owner_exits() {
    let site = TestHome::with_passphrase();
    let mut owner = other_owner(&site, 2);
    site.as_person(["approve", owner.json()["code"].as_str().unwrap(), "--for", "timed"]).ok();
    assert_eq!(
        owner.finish().ok().lines().iter().map(|line| &line["outcome"]).collect::<Vec<_>>(),
        ["allowed", "allowed"]
    );
    assert!(grants(&site).is_empty());
    assert_eq!(other_owner(&site, 1).json()["type"], "queued");
    site.cards(0);
}

#[test]
fn a_card_is_withdrawn_when_its_sessions_owner_dies() {
    let site = TestHome::with_passphrase();
    let mut owner = other_owner(&site, 1);
    assert_eq!(owner.json()["type"], "queued");
    drop(owner);
    site.cards(0);
}

#[test]
fn a_one_command_session_is_offered_no_timed_or_session_grant() {
    let site = TestHome::with_passphrase();
    let (_asker, code) = site.queued(["--", PUSH]);
    for reach in ["timed", "session"] {
        site.as_person(["approve", &code, "--for", reach]).exits(1).says("does not offer");
    }
}

#[test]
fn a_session_grant_has_the_width_on_its_card_and_settles_waiting_cards() {
    let site = TestHome::with_passphrase();
    let (covered, _) = site.queued(["--session", "s", "--", "curl https://example.com/b"]);
    let (_foreign, _) = site.queued(["--session", "other", "--", FETCH]);
    let code = site.cards(2)[0]["code"].clone();
    site.ctl(["show", code.as_str().unwrap()]).run().ok().says("host:example.com");
    grant(&site, "session", FETCH);
    assert_eq!(covered.finish().ok().json()["outcome"], "allowed");
    site.cards(1);
    assert!(!is_covered(&site, "s", "curl -d a https://example.com/a"));
    assert!(!is_covered(&site, "s", &format!("{FETCH}; rm -rf sub")));

    site.ctl(["grants", "revoke", grants(&site)[0]["id"].as_str().unwrap()]).run().ok();
    assert!(!is_covered(&site, "s", FETCH));
    site.ctl(["grants", "revoke", "nothing"]).run().exits(1);
}

#[test]
fn project_and_permanent_grants_live_in_the_users_config_until_revoked() {
    let site = TestHome::with_passphrase();
    site.config("# Mine.\n");
    let elsewhere = site.user_home.join("elsewhere");
    fs::create_dir(&elsewhere).unwrap();
    let passes_elsewhere = |command| {
        site.ctl(["--json", "check", "--", command]).current_dir(&elsewhere).run().json()["verdict"]
            == "allow"
    };
    grant(&site, "project", PUSH);
    grant(&site, "always", "curl -sI https://example.com");
    site.ctl(["stop"]).run().ok();
    assert!(is_covered(&site, "new", PUSH) && !passes_elsewhere(PUSH));
    assert!(
        passes_elsewhere("curl -sI https://example.com")
            && !passes_elsewhere("curl -s https://example.com")
    );
    assert_eq!(
        grants(&site).iter().map(|grant| &grant["reach"]).collect::<Vec<_>>(),
        ["project", "always"]
    );

    site.ctl(["grants", "revoke", "--all"]).run().ok();
    assert!(!is_covered(&site, "new", PUSH) && !passes_elsewhere("curl -sI https://example.com"));
    assert!(fs::read_to_string(site.home.config_file()).unwrap().contains("# Mine."));
}

#[test]
fn nothing_lasting_is_offered_for_high_risk_and_no_trust_key_for_a_secret() {
    let site = TestHome::with_passphrase();
    for (command, refused) in [
        ("git push --force", &["session", "project", "always", "everywhere"][..]),
        ("git reset --hard", &["always"]),
        ("ssh box.invalid ./deploy.sh", &["project", "everywhere"]),
        ("reboot", &["timed"]),
        ("curl -u ada:hunter2 https://example.com", &["always"]),
    ] {
        let (_asker, code) = site.queued(["--session", "s", "--", command]);
        for reach in refused {
            site.as_person(["approve", &code, "--for", reach]).exits(1).says("does not offer");
        }
    }
}

#[test]
fn sessions_lists_the_live_runs() {
    let site = TestHome::with_passphrase();
    let _waiting = site.queued(["--session", "s", "--", PUSH]);
    let session = eventually("the session", || {
        site.ctl(["--json", "sessions"]).run().ok().json().get(0).cloned()
    });
    assert_eq!(
        (&session["id"], &session["waiting"], &session["owner_pid"]),
        (&"s".into(), &1.into(), &std::process::id().into())
    );
}

#[test]
fn a_permission_for_everywhere_is_written_under_approval_and_can_be_revoked() {
    let site = TestHome::with_passphrase();
    grant(&site, "everywhere", "rm -rf sub");
    let config = || fs::read_to_string(site.home.config_file()).unwrap();
    assert!(config().contains("[approval]\npermissions = [\"undoable\"]"), "{}", config());
    assert!(is_covered(&site, "new", "echo a > notes.txt"));
    site.ctl(["grants", "revoke", "--all"]).run().ok();
    assert!(!is_covered(&site, "new", "echo a > notes.txt"));
}

#[test]
fn allow_is_a_card_and_gives_a_permission_or_a_pattern_in_this_project() {
    let site = TestHome::with_passphrase();
    let refused = site.ctl(["allow", "undoable"]).start();
    let card = site.cards(1).remove(0);
    site.ctl(["deny", card["code"].as_str().unwrap()]).run().ok();
    refused.finish().exits(1).says("nothing was changed");
    assert_eq!(site.verdict("rm -rf sub"), "ask");

    site.as_person(["allow", "undoable", "docker build *"]).ok();
    assert_eq!([site.verdict("rm -rf sub"), site.verdict("docker build .")], ["allow", "allow"]);
    assert!(grants(&site).iter().all(|grant| grant["reach"] == "project"));
    site.as_person(["allow", "--everywhere", "host:example.com"]).ok();
    assert_eq!(grants(&site).last().unwrap()["reach"], "everywhere");
}

#[test]
fn allow_refuses_what_could_not_work_and_says_why() {
    let site = TestHome::with_passphrase();
    for (name, cause) in [
        ("undoabel", "is not a permission"),
        ("port:http", "a number from 1 to 65535"),
        ("ssh:box", "for one session only"),
        ("folder:~/.config", "name a folder below it"),
        ("ls; rm *", "not one command"),
    ] {
        let output = site.as_person(["allow", name]);
        assert_ne!(output.code, 0, "{name}");
        output.says(cause);
    }
    assert!(grants(&site).is_empty());
    site.config("[approval]\npermissions = [\"ssh:box\"]\n");
    site.ctl(["status"]).run().says("can only be given for a session");
}

#[test]
fn undoable_does_not_cover_what_turns_out_not_to_be_saved() {
    let site = TestHome::with_passphrase();
    grant(&site, "session", "rm -rf sub");
    site.write("shared.txt", "mine");
    fs::create_dir(site.user_home.join("notes")).unwrap();
    fs::hard_link(site.project.join("shared.txt"), site.user_home.join("notes/shared")).unwrap();
    let (_asker, code) = site.queued(["--session", "s", "--", "echo a > shared.txt"]);
    site.ctl(["show", &code]).run().ok().says("Undo could not take it back");
}
