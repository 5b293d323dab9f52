//! Giving each kind of answer, and taps that must not count.

use std::{thread::sleep, time::Duration};

use approvald_harness::{Phone, Runs};
use serde_json::json;

use super::{PUSH, allows_a_card, assert_no_script_errors, decision, display::fits, paired};

#[test]
fn a_phone_allows_denies_with_a_note_and_gives_each_grant_on_offer() {
    let (user, mut phone) = paired();
    allows_a_card(&user, &mut phone);
    let entry = user.log().pop().unwrap();
    assert_eq!((&entry["channel"], &entry["answered_by"]), (&json!("device"), &json!("browser")));

    let (asker, code) = user.queued(["--", PUSH]);
    phone.read(&code).fill("Note for the agent", "Open a pull request, 先に").tap("Deny");
    let denied = decision(asker);
    assert_eq!(denied["outcome"], "denied");
    assert_eq!(denied["note"], "Open a pull request, 先に");

    for (reach, host) in [("timed", "a"), ("session", "b"), ("project", "c")] {
        let line = format!("curl https://{host}.example/");
        let ask = ["--session", "s", "--", &line];
        let (asker, code) = user.queued(ask);
        let card = user.ctl(["--json", "show", &code]).run().ok().json();
        let offers = card["offers"].as_array().unwrap();
        phone.read(&code);
        for offer in &offers[1..] {
            phone.sees(offer["covers"].as_str().unwrap());
        }
        let offer = offers.iter().find(|offer| offer["reach"] == reach).unwrap();
        phone.tap(offer["label"].as_str().unwrap());
        assert_eq!(decision(asker)["outcome"], "allowed");
        assert_eq!(user.log().pop().unwrap()["reach"], reach);
        user.ctl(["ask"]).args(ask).run().ok();
    }
    assert_no_script_errors(&mut phone);
}

#[test]
fn a_missed_card_can_be_allowed_for_its_next_try_or_dismissed() {
    let (user, mut phone) = paired();
    user.config("[approval]\nverify = ['irrecoverable']\n");
    let ask = ["--session", "s", "--timeout", "2", "--", "mkfs.ext4 /dev/sdz1"];
    let miss = |phone: &mut Phone| {
        let (asker, code) = user.queued(ask);
        assert_eq!(decision(asker)["outcome"], "lapsed");
        phone.sees("Missed").read(&code);
        code
    };
    let code = miss(&mut phone);
    user.as_person(["approve", &code]).exits(1).says("only a passkey");
    fits(&mut phone, "missed");
    phone.tap("Allow the next try").sees(&format!("Allowed: code {code}"));
    user.ctl(["ask"]).args(ask).run().ok();

    let code = miss(&mut phone);
    phone.tap("Dismiss").sees(&format!("Denied: code {code}"));
    assert!(!phone.text().contains("Missed"));
}

#[test]
fn a_waiting_card_survives_a_reload_and_a_restart_of_the_daemon() {
    let (user, mut phone) = paired();
    let (asker, code) = user.queued(["--", PUSH]);
    phone.sees(&code).reload().read(&code);
    user.kill_daemon();
    user.cards(1);
    // The page may not have noticed the restart yet. If so, it posts its answer again.
    phone.until("document.body.dataset.state === 'online'");
    phone.reload().read(&code).tap("Allow once");
    assert_eq!(decision(asker)["outcome"], "allowed");

    phone.until("navigator.serviceWorker.ready.then(() => true)");
    user.ctl(["stop"]).run().ok();
    phone.sees("Offline: workstation cannot be reached").reload();
    phone.sees("Offline: workstation cannot be reached");
    allows_a_card(&user, &mut phone);
    assert!(!phone.text().contains("Offline"));
}

#[test]
fn an_unverified_or_bogus_signature_allows_nothing_and_the_page_says_why() {
    let (user, mut phone) = paired();
    let (asker, code) = user.queued(["--", PUSH]);
    phone.read(&code);
    for (fault, why) in [("isBadUV", "did not verify you"), ("isBogusSignature", "not that of")] {
        let bits = json!({"authenticatorId": phone.authenticator, fault: true});
        phone.browser.call("WebAuthn.setResponseOverrideBits", bits);
        phone.tap("Allow once").sees(why);
        user.cards(1);
    }
    let sound = json!({"authenticatorId": phone.authenticator});
    phone.browser.call("WebAuthn.setResponseOverrideBits", sound);
    phone.tap("Allow once");
    assert_eq!(decision(asker)["outcome"], "allowed");
}

#[test]
fn a_denial_needs_no_passkey() {
    let (user, mut phone) = paired();
    let unknown_finger = json!({"authenticatorId": phone.authenticator, "isUserVerified": false});
    phone.browser.call("WebAuthn.setUserVerified", unknown_finger);
    let (asker, code) = user.queued(["--", PUSH]);
    phone.read(&code).tap("Allow once").sees("The passkey was not used").tap("Deny");
    assert_eq!(decision(asker)["outcome"], "denied");
}

#[test]
fn a_tap_meant_for_one_card_never_lands_on_the_next() {
    let (user, mut phone) = paired();
    let [first, second, third] = [PUSH; 3].map(|line| user.queued(["--", line]));

    // The card is answered elsewhere while the finger is down on Allow.
    let allow = phone.read(&first.1).find("Allow once");
    phone.press(&allow, "mousePressed");
    user.ctl(["deny", &first.1]).run().ok();
    phone.sees("Denied elsewhere").press(&allow, "mouseReleased");
    assert!(!phone.text().contains("Allow once"));

    // The finger is down on a row when the next row moves into its place.
    let row = phone.tap("Back to the queue").find(&second.1);
    phone.press(&row, "mousePressed");
    user.ctl(["deny", &second.1]).run().ok();
    phone.sees("1 card is waiting");
    sleep(Duration::from_secs(1));
    phone.press(&row, "mouseReleased");
    assert!(phone.text().contains("1 card is waiting"));

    // Quick taps go on from the one that opens a card, for longer than the guard lasts.
    phone.find(&third.1);
    phone.browser.eval(
        "document.querySelector('.row').click();
         for (const end = performance.now() + 1500; performance.now() < end; ) {
             document.querySelectorAll('.answer').forEach(button => button.click());
         }",
    );
    phone.find("Deny");
    user.cards(1);
    phone.tap("Allow once");
    assert_eq!(decision(third.0)["outcome"], "allowed");
}
