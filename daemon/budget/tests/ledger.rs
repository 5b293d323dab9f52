//! The pure core: limits, evidence, escalations and active time.

use approvald_budget::{
    Activity, Effect, Escalation, Evidence, Ledger, Limit, Limits, Spend, Stall, WorkClock,
};

fn limits(escalation: Escalation) -> Limits {
    Limits {
        max_usd_micros: 100,
        max_unpriced_tokens: 100,
        max_active_time_ms: 100,
        turn_backstop: 100,
        escalation,
    }
}

fn stall(times: u32, is_edit: bool) -> Evidence {
    Evidence::Stall(Stall { times, is_edit })
}

/// All that is reported while `calls` are made `rounds` times over.
fn news_of(calls: &[(u64, Effect)], rounds: usize) -> Vec<Evidence> {
    let limits = limits(Escalation::Warn);
    let mut ledger = Ledger::default();
    let mut news = Vec::new();
    for (fingerprint, effect) in calls.repeat(rounds) {
        ledger.call(fingerprint, effect, &limits);
        news.extend(ledger.news(&limits));
    }
    news
}

fn amount(limit: Limit, n: u64) -> Spend {
    match limit {
        Limit::Cost => Spend { usd_micros: n, ..Spend::default() },
        Limit::UnpricedTokens => Spend { unpriced_tokens: n, ..Spend::default() },
        Limit::ActiveTime => Spend { active_ms: n, ..Spend::default() },
        Limit::Turns => Spend { turns: n, ..Spend::default() },
    }
}

#[test]
fn every_escalation_treats_every_kind_of_evidence_as_documented_for_every_limit() {
    // Whether it is reported, and whether a warning, exhaustion and a stall pause.
    let table = [
        (Escalation::Warn, true, [false, false, false]),
        (Escalation::Contain, true, [false, true, false]),
        (Escalation::Pause, true, [true, true, true]),
        (Escalation::Disabled, false, [false, false, false]),
    ];
    for (escalation, reported, pauses) in table {
        for limit in Limit::ALL {
            for (kind, pauses) in pauses.into_iter().enumerate() {
                let (limits, mut ledger) = (limits(escalation), Ledger::default());
                ledger.spend(amount(limit, if limit == Limit::ActiveTime { 74 } else { 79 }));
                (0..2).for_each(|_| ledger.call(7, Effect::Reads, &limits));
                assert!(ledger.news(&limits).is_empty() && ledger.pause(&limits).is_empty());

                match kind {
                    0 => ledger.spend(amount(limit, 1)),
                    1 => ledger.spend(amount(limit, 26)),
                    _ => ledger.call(7, Effect::Reads, &limits),
                }
                let meter = ledger.meters(&limits)[limit as usize];
                let evidence =
                    [Evidence::Warning(meter), Evidence::Exhaustion(meter), stall(3, false)][kind];
                let case = format!("{escalation:?} {limit:?} {evidence:?}");
                assert_eq!(
                    ledger.news(&limits),
                    Vec::from_iter(reported.then_some(evidence)),
                    "{case}"
                );
                assert_eq!(ledger.news(&limits), [], "reported twice: {case}");
                assert_eq!(
                    ledger.pause(&limits),
                    Vec::from_iter(pauses.then_some(evidence)),
                    "{case}"
                );

                let stored: Ledger =
                    serde_json::from_str(&serde_json::to_string(&ledger).unwrap()).unwrap();
                assert_eq!(
                    stored.pause(&limits),
                    ledger.pause(&limits),
                    "a restart changed it: {case}"
                );
                ledger.extend(&limits);
                assert_eq!(ledger.pause(&limits), [], "still paused: {case}");
            }
        }
    }
}

#[test]
fn an_extended_run_pauses_again_only_at_the_new_limit() {
    let (limits, mut ledger) = (limits(Escalation::Contain), Ledger::default());
    ledger.spend(amount(Limit::Cost, 110));
    ledger.extend(&limits);
    assert!(ledger.meters(&limits).iter().all(|meter| meter.max == 150));
    ledger.spend(amount(Limit::Cost, 39));
    assert_eq!(ledger.pause(&limits), []);
    ledger.spend(amount(Limit::Cost, 1));
    assert_eq!(ledger.pause(&limits).len(), 1);
}

#[test]
fn one_extension_is_enough_after_an_overshoot() {
    let (limits, mut ledger) = (limits(Escalation::Pause), Ledger::default());
    ledger.spend(amount(Limit::Cost, 300));
    ledger.extend(&limits);
    assert_eq!(ledger.meters(&limits).map(|meter| meter.max), [350, 150, 150, 150]);
    assert_eq!(ledger.pause(&limits), []);
}

#[test]
fn counts_stop_at_the_largest_number_and_zero_is_no_limit() {
    let (limits, mut ledger) =
        (Limits { turn_backstop: 0, ..limits(Escalation::Contain) }, Ledger::default());
    ledger.spend(amount(Limit::Turns, u64::MAX));
    assert_eq!(ledger.pause(&limits), []);
    (0..2).for_each(|_| ledger.spend(amount(Limit::Cost, u64::MAX)));
    ledger.extend(&limits);
    assert_eq!(ledger.meters(&limits)[0].used, u64::MAX);
}

#[test]
fn distinct_edits_between_test_runs_are_no_stall_but_a_loop_is() {
    let (limits, mut ledger) = (limits(Escalation::Warn), Ledger::default());
    for edit in 100..600 {
        ledger.call(edit, if edit % 100 < 50 { Effect::Edits } else { Effect::Opaque }, &limits);
        ledger.call(1, Effect::Opaque, &limits);
        ledger.call(2, Effect::Reads, &limits);
        assert_eq!(ledger.news(&limits), []);
    }
    (0..2).for_each(|_| ledger.call(1, Effect::Opaque, &limits));
    assert_eq!(ledger.news(&limits), [stall(3, false)]);
}

#[test]
fn active_time_leaves_out_cards_and_the_persons_turn() {
    use Activity::*;
    let mut clock = WorkClock::default();
    let events = [
        (Started, 0),
        (Prompted, 100),
        (Working, 103),
        (CardRaised, 103),
        (Finished, 150),
        (CardSettled, 200),
        (Finished, 205),
        (Waiting, 207),
        (Prompted, 900),
        (Working, 901),
        (Prompted, 5000),
    ];
    assert_eq!(
        events.map(|(activity, at)| clock.note(activity, at)).iter().sum::<u64>(),
        3 + 5 + 2 + 1
    );
}

#[test]
fn an_idle_night_counts_for_five_minutes_where_turns_are_not_reported() {
    let mut clock = WorkClock::default();
    clock.note(Activity::Working, 0);
    assert_eq!(clock.note(Activity::Working, 30_000_000), 300_000);
}

#[test]
fn a_loop_is_reported_again_as_it_grows() {
    let reminders = [3, 10, 30, 100, 300].map(|times| stall(times, false));
    assert_eq!(news_of(&[(1, Effect::Reads)], 364), reminders);
}

#[test]
fn edits_that_flip_back_and_forth_are_a_stall_with_or_without_tests_between() {
    let [there, back] = [(1, Effect::Edits), (2, Effect::Edits)];
    let test = (3, Effect::Opaque);
    for calls in [&[there, back][..], &[there, test, back, test]] {
        assert_eq!(news_of(calls, 2), []);
        let news = news_of(calls, 4);
        assert!(!news.is_empty() && news.iter().all(|it| *it == stall(3, true)), "{news:?}");
    }
}

#[test]
fn polling_with_a_sleep_is_no_stall() {
    assert_eq!(news_of(&[(1, Effect::Waits)], 50), []);
    assert_eq!(news_of(&[(1, Effect::Waits), (2, Effect::Reads), (3, Effect::Opaque)], 50), []);
}

#[test]
fn usage_that_never_comes_or_stops_coming_is_reported_once_and_pauses_nothing() {
    let limits = limits(Escalation::Pause);
    for (tokens, due_at) in [(0, 10), (1, 100)] {
        let mut ledger = Ledger::default();
        ledger.spend(Spend { tokens, ..Spend::default() });
        for call in 1..300 {
            ledger.expect_usage();
            let expected = if call == due_at { vec![Evidence::MissingUsage] } else { vec![] };
            assert_eq!(ledger.news(&limits), expected);
        }
        assert!(ledger.usage_is_missing() && ledger.pause(&limits).is_empty());
        ledger.spend(Spend { tokens: 1, ..Spend::default() });
        assert!(!ledger.usage_is_missing());
    }
}
