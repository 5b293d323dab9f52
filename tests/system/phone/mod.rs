//! The phone's page in Chromium, with a virtual authenticator and a push service on loopback.

mod answering;
mod display;
mod pairing;
mod push;
mod push_service;

use approvald_harness::{Phone, Running, TestHome};
use serde_json::Value;

const PUSH: &str = "git push origin main";

/// A home with a passphrase, and a phone that is paired with it.
fn paired() -> (TestHome, Phone) {
    let (user, mut phone) = (TestHome::with_passphrase(), Phone::start(&[]));
    phone.pair(&user, &[]);
    (user, phone)
}

#[track_caller]
fn decision(asker: Running) -> Value {
    asker.finish().json()
}

/// Shows that a new card reaches `phone`, and that its allow counts.
#[track_caller]
fn allows_a_card(user: &TestHome, phone: &mut Phone) {
    let (asker, code) = user.queued(["--", PUSH]);
    phone.read(&code).tap("Allow once");
    assert_eq!(decision(asker)["outcome"], "allowed");
    phone.sees(&format!("Allowed: code {code}"));
}

/// Fails if a script has thrown, or the content policy has had to stop anything.
#[track_caller]
fn assert_no_script_errors(phone: &mut Phone) {
    phone.text();
    let is_error = |event: &&Value| {
        event["method"] == "Runtime.exceptionThrown"
            || event["params"]["entry"]["source"] == "security"
    };
    let errors: Vec<_> = phone.browser.events.iter().filter(is_error).collect();
    assert!(errors.is_empty(), "{errors:#?}");
}
