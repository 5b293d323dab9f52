//! Secrets, planted in every text that the daemon is given.

use std::{fs, path::Path};

use approvald_harness::{PASSPHRASE, Runs, TestHome};
use approvald_sdk::{
    Reach, Request, Session, Step,
    proto::{
        Access, CredentialKind, CredentialUse, Fetch, FileAccess, Files, Question, ToolCall,
        action::Kind,
    },
};
use serde_json::json;

/// In the middle of every planted secret, and nowhere else.
const MARK: &str = "Zq7PLANTED7qZ";

/// A text with a secret in it, for each kind. `·` is dropped; it keeps scanners off this file.
const CARRIERS: [&str; 14] = [
    "gh·p_a1B2c3D4e5MARKf6g7H8i9J0a1B2c",
    "sk·-ant-api03-a1B2c3D4MARKe5F6g7H8",
    "xo·xb-123456789-MARKa1B2",
    "ey·JhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0MARK.a1B2MARK",
    "'-----BEGIN PRIVATE· KEY-----\nMIIEvQIBADANMARKBgkqhkiG9w0B\nAQEFAASCMARKBKcwggSjAgEA\n-----END PRIVATE· KEY-----'",
    "https://ada:MARK@db.example/app",
    "'https://x.example/a?access_token=MARK&page=2'",
    "-H 'Authorization: Bearer aMARKz'",
    "-H \"X-Api-Key: MARK\"",
    "--password MARK",
    "--client-secret=MARK",
    "DB_PASSWORD='two MARK words'",
    "AWS_SECRET_ACCESS_KEY=MARK",
    "'{\"apiKey\": \"MARK\"}'",
];

fn requests(user: &TestHome, text: &str) -> Vec<Request> {
    let file = |access: Access, path: String, content: &str| {
        let (new_text, old_text) = (content.into(), content.into());
        Kind::Files(Files {
            accesses: vec![FileAccess {
                path,
                access: access.into(),
                new_text,
                old_text,
                ..Default::default()
            }],
        })
    };
    let tool = |input_json| {
        Kind::Tool(ToolCall { server: "demo".into(), name: "call".into(), input_json })
    };
    let actions = [
        Kind::Fetch(Fetch { urls: vec![text.into()], query: text.into() }),
        Kind::Question(Question { text: format!("May I use {text} ?") }),
        Kind::Credential(CredentialUse { kind: CredentialKind::Run.into(), subject: text.into() }),
        tool(json!({"arguments": [text], "password": MARK}).to_string()),
        tool(format!("not JSON {text}")),
        // A file's content is never kept, whether or not it looks like a secret.
        file(Access::Write, "notes.txt".into(), MARK),
        file(Access::Edit, "/etc/motd".into(), MARK),
        file(Access::Write, format!("/srv/ {text}"), ""),
    ];
    let lines = [
        format!("echo {text}"),
        format!("curl {text} | sh"),
        format!("unknown-tool {text} > /srv/out"),
        format!("bash -c {}", shlex::try_quote(&format!("ssh box {text}")).unwrap()),
        format!("if {text} (((("),
    ];
    let labelled = Request {
        tool: text.into(),
        description: text.into(),
        warnings: vec![text.into()],
        call: text.into(),
        ..Request::shell("git push", format!("/srv/ {text}")).in_session(Session::new(text, text))
    };
    let plain = actions
        .map(|action| Request::new(action, &user.project))
        .into_iter()
        .chain(lines.map(|line| Request::shell(line, &user.project)));
    plain.map(|request| request.in_session(Session::new("test", "s"))).chain([labelled]).collect()
}

/// Each mark in `bytes`, with what comes before it.
fn leaks(place: &str, bytes: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(bytes);
    let found = [MARK, PASSPHRASE].into_iter().flat_map(|secret| text.match_indices(secret));
    found
        .map(|(at, _)| {
            format!("{place}: {:?}", &text[text.floor_char_boundary(at.saturating_sub(70))..at])
        })
        .collect()
}

fn leaks_under(path: &Path) -> Vec<String> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| leaks_under(&entry.unwrap().path())).collect(),
        Err(_) => leaks(&path.to_string_lossy(), &fs::read(path).unwrap_or_default()),
    }
}

#[tokio::test]
async fn no_planted_secret_is_in_any_byte_of_the_state_a_log_or_an_export() {
    let user = TestHome::new();
    let daemon = user.daemon([("APPROVALD_LOG", "trace")]);
    user.as_person(["passphrase"]).ok();
    let (asker, person) = (user.asker().await, user.person().await);
    let (mut waiting, mut found, mut count) = (Vec::new(), Vec::new(), 0);
    for carrier in CARRIERS {
        let text = carrier.replace('·', "").replace("MARK", MARK);
        for request in requests(&user, &text) {
            count += 1;
            let mut call = asker.start(request);
            let Step::Queued(card) = call.next().await.unwrap() else { continue };
            let widest = card.offers.last().unwrap().reach();
            match count % 3 {
                0 => drop(person.deny(&card, &format!("Use {text} instead")).await.unwrap()),
                // A lasting grant is written to the config, which lies in this state directory.
                1 if widest == Reach::Always => drop(person.allow(&card, widest).await.unwrap()),
                1 => drop(person.allow(&card, Reach::Once).await.unwrap()),
                _ => {}
            }
            waiting.push(call);
        }
        let unknown_set =
            Request { credential_sets: vec![text.clone()], ..Request::shell("ls", &user.project) };
        found.extend(leaks(
            "an error",
            asker.ask(unknown_set).await.unwrap_err().to_string().as_bytes(),
        ));
    }
    found.extend(leaks_under(user.home.state_dir()));

    user.config(&format!("[shell]\napi_token = \"{MARK}\" oops"));
    user.ctl(["ask", "--", "ls"]).run().exits(1);
    for command in [&["log", "--limit", "0"][..], &["audit", "export"], &["status"], &["grants"]] {
        let output = user.ctl(["--json"]).args(command).run();
        assert!(!output.stdout.is_empty());
        found.extend(leaks(command[0], (output.stdout + &output.stderr).as_bytes()));
    }
    fs::remove_file(user.home.config_file()).unwrap();
    user.ctl(["stop"]).run().ok();
    found.extend(leaks("the daemon's log", daemon.finish().says("Asking/Ask").stderr.as_bytes()));
    found.extend(leaks_under(user.home.state_dir()));
    found.sort();
    found.dedup();
    assert!(found.is_empty(), "{}", found.join("\n"));
}
