//! A phone that sleeps, and the pushes that wake it.

use std::{env, fs, thread::sleep, time::Duration};

use approvald_harness::{Phone, Runs, TestHome, eventually};
use serde_json::json;

use super::{
    PUSH, decision,
    push_service::{PushService, Subscription},
};

/// Longer than the time that the desk has before a push.
const PAST_THE_DELAY: Duration = Duration::from_secs(7);

fn subscribed(user: &TestHome) -> (Phone, PushService, Subscription) {
    let mut phone = Phone::start(&[]);
    let service = PushService::start(&mut phone);
    phone.pair(user, &["--push-service", &service.url]);
    let subscription = PushService::subscribe(&mut phone);
    eventually("the subscription to be saved", || {
        fs::read_dir(user.home.state_dir().join("relay/push")).ok()?.next()?.ok()
    });
    (phone, service, subscription)
}

/// Puts another tab in front, as locking the phone puts the page out of view.
fn put_away(phone: &mut Phone) {
    phone.browser.call("Target.createTarget", json!({"url": "about:blank"}));
    phone.until("document.hidden");
}

fn take_out(phone: &mut Phone) -> &mut Phone {
    phone.browser.call("Page.bringToFront", json!({}));
    phone.until("!document.hidden");
    phone
}

#[test]
fn a_push_comes_only_for_a_card_that_neither_the_desk_answered_nor_the_page_showed() {
    let user = TestHome::with_passphrase();
    let (mut phone, service, subscription) = subscribed(&user);
    let (shown, code) = user.queued(["--", PUSH]);
    phone.sees(&code);
    sleep(PAST_THE_DELAY);
    put_away(&mut phone);
    let (_at_desk, code) = user.queued(["--", PUSH]);
    user.ctl(["deny", &code]).run().ok();
    sleep(PAST_THE_DELAY);
    assert!(!service.has_push());

    // The subscription is on disk.
    drop(shown);
    user.cards(0);
    user.ctl(["stop"]).run().ok();
    let (asker, code) = user.queued(["--timeout", "300", "--", PUSH]);
    service.take(&subscription, 503);
    assert!((200..=290).contains(&service.take(&subscription, 201)));
    assert_eq!(PushService::deliver(&mut phone), "A card is waiting");
    take_out(&mut phone).read(&code).tap("Allow once");
    assert_eq!(decision(asker)["outcome"], "allowed");
}

#[test]
fn a_subscription_that_has_ended_is_dropped_and_the_page_offers_a_new_one() {
    let user = TestHome::new();
    let (mut phone, service, old) = subscribed(&user);
    put_away(&mut phone);
    let _first = user.queued(["--", PUSH]);
    service.take(&old, 410);
    take_out(&mut phone).sees("the push service has ended this phone's subscription");
    let new = PushService::subscribe(&mut phone);
    phone.until("!document.body.innerText.includes('not arriving')");
    put_away(&mut phone);
    let _second = user.queued(["--", PUSH]);
    service.take(&new, 201);
}

#[test]
fn no_push_goes_to_a_service_that_is_not_known() {
    let (user, mut phone) = (TestHome::new(), Phone::start(&[]));
    let service = PushService::start(&mut phone);
    phone.pair(&user, &[]);
    PushService::subscribe(&mut phone);
    phone.sees("is not a known push service");
    put_away(&mut phone);
    let _waiting = user.queued(["--", PUSH]);
    sleep(PAST_THE_DELAY);
    assert!(!service.has_push());
}

/// The clocks of the link, of its mailbox and of the page move on by eleven minutes, which outlasts
/// every message in the mailbox. With `APPROVALD_REAL_SLEEP` set, that time really passes.
#[test]
fn a_phone_that_slept_for_ten_minutes_is_still_a_channel_and_catches_up() {
    const ASLEEP: Duration = Duration::from_secs(660);
    let user = TestHome::new();
    user.config("[approval]\ntimeout_secs = 3600\n");
    user.write("clock", "+0");
    let clock = user.project.join("clock");
    let all_clocks = [
        ("FAKETIME_DONT_FAKE_MONOTONIC", "0"),
        ("FAKETIME_TIMESTAMP_FILE", clock.to_str().unwrap()),
    ];
    let _daemon = user.daemon(crate::clock::variables().into_iter().chain(all_clocks));
    let (mut phone, service, subscription) = subscribed(&user);
    let (_gone, gone_code) = user.queued(["--", "git fetch"]);
    phone.sees(&gone_code);

    put_away(&mut phone);
    phone.browser.call("Page.setWebLifecycleState", json!({"state": "frozen"}));
    let (early, early_code) = user.queued(["--", PUSH]);
    service.take(&subscription, 201);
    user.ctl(["deny", &gone_code]).run().ok();
    let is_real = env::var_os("APPROVALD_REAL_SLEEP").is_some();
    if is_real {
        sleep(ASLEEP);
    } else {
        user.write("clock.new", format!("+{}", ASLEEP.as_secs()));
        fs::rename(user.project.join("clock.new"), clock).unwrap();
    }
    let (late, late_code) = user.queued(["--", PUSH]);
    service.take(&subscription, 201);

    sleep(PAST_THE_DELAY);
    let (waiting, log) = (user.ctl(["queue"]).run().stdout, user.log());
    assert!(waiting.contains(&early_code) && waiting.contains(&late_code), "{log:#?}");

    phone.browser.call("Page.setWebLifecycleState", json!({"state": "active"}));
    if !is_real {
        let millis = ASLEEP.as_millis();
        phone.browser.eval(&format!(
            "for (const clock of [Date, performance]) {{
                const now = clock.now.bind(clock);
                clock.now = () => now() + {millis};
            }}"
        ));
    }
    take_out(&mut phone).until("document.querySelectorAll('.row').length === 2");
    phone.until("!document.body.innerText.includes('git fetch')");
    for (asker, code) in [(early, early_code), (late, late_code)] {
        phone.read(&code).tap("Allow once");
        assert_eq!(decision(asker)["outcome"], "allowed");
    }
}
