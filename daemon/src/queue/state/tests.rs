use super::*;

fn session(id: usize) -> SessionKey {
    SessionKey { id: id.to_string().into(), owner: Default::default() }
}

fn slot(id: &str) -> Slot {
    Slot {
        id: id.into(),
        code: "1234".into(),
        digest: "shown".into(),
        kind: Kind::ToolCall,
        session: session(0),
        deadline: 100,
        prompt: Prompt::None,
        routes: Routes { desktop: true, ..Routes::default() },
    }
}

fn queue_of(slots: impl IntoIterator<Item = Slot>) -> State<String> {
    let mut queue = State::default();
    slots.into_iter().for_each(|slot| queue.raise(slot.clone(), slot.id).unwrap());
    queue
}

fn answer(by: Authority, allows: bool) -> Event<'static, bool> {
    Event::Answer { id: "a", digest: "shown", by, allows, answer: allows }
}

#[test]
fn a_card_that_needs_a_passkey_is_allowed_by_nothing_else_and_denied_by_anyone() {
    let card = || Slot { kind: Kind::PasskeyCall, prompt: Prompt::Terminal(7), ..slot("a") };
    for by in [Authority::Anyone, Authority::Asker(7), Authority::Person] {
        let mut queue = queue_of([card()]);
        assert_eq!(queue.apply(answer(by, true), 0), Err(Refusal::NeedsPasskey));
        assert!(queue.apply(answer(by, false), 0).is_ok());
    }
    assert!(queue_of([card()]).apply(answer(Authority::Passkey, true), 0).is_ok());
    assert!(!card().is_attended());
}

#[test]
fn the_first_answer_wins() {
    let mut queue = queue_of([slot("a")]);
    assert_eq!(
        queue.apply(answer(Authority::Anyone, false), 0),
        Ok(vec![("a".into(), Exit::Answered(false))])
    );
    assert_eq!(queue.apply(answer(Authority::Person, true), 0), Err(Refusal::NotWaiting));
    assert_eq!((queue.len(), queue.next_deadline(), queue.has_code("1234")), (0, None, false));
}

#[test]
fn an_allow_needs_the_person_and_the_digest_of_what_was_shown() {
    let mut queue = queue_of([slot("a")]);
    assert_eq!(queue.apply(answer(Authority::Anyone, true), 0), Err(Refusal::NotAllowed));
    assert_eq!(queue.apply(answer(Authority::Asker(7), true), 0), Err(Refusal::NotAllowed));
    let stale = Event::Answer {
        id: "a",
        digest: "other",
        by: Authority::Person,
        allows: true,
        answer: true,
    };
    assert_eq!(queue.apply(stale, 0), Err(Refusal::WrongDigest));
    assert!(queue.apply(answer(Authority::Person, true), 0).is_ok());
}

#[test]
fn an_asker_may_allow_only_its_own_plain_tool_call() {
    for kind in [Kind::ToolCall, Kind::GuardedCall, Kind::PolicyChange, Kind::Budget] {
        let mut queue = queue_of([Slot { kind, prompt: Prompt::Terminal(7), ..slot("a") }]);
        assert_eq!(queue.apply(answer(Authority::Asker(8), true), 0), Err(Refusal::NotAllowed));
        assert_eq!(
            queue.apply(answer(Authority::Asker(7), true), 0).is_ok(),
            kind == Kind::ToolCall
        );
    }
}

#[test]
fn nothing_allows_a_card_past_its_deadline_even_before_the_tick() {
    let mut queue = queue_of([slot("a"), slot("b"), Slot { deadline: 200, ..slot("c") }]);
    assert_eq!(queue.apply::<bool>(Event::Tick, 99), Ok(vec![]));
    assert_eq!(queue.apply(answer(Authority::Person, true), 100), Err(Refusal::NotWaiting));
    assert_eq!(queue.apply::<bool>(Event::Cover("b"), 100), Ok(vec![("b".into(), Exit::Lapsed)]));
    assert_eq!(queue.apply::<bool>(Event::Tick, 100), Ok(vec![("a".into(), Exit::Lapsed)]));
    assert_eq!(queue.position("c"), 1);
}

#[test]
fn a_card_goes_when_its_last_route_fails() {
    let both = Routes { desktop: true, device: true, passphrase: false };
    let mut queue = queue_of([slot("a"), Slot { routes: both, ..slot("b") }]);
    let fail = |id, route| Event::Route::<bool> { id, route, open: false, why: "gone" };
    assert_eq!(
        queue.apply(fail(None, Route::Desktop), 0),
        Ok(vec![("a".into(), Exit::Unattended("gone".into()))])
    );
    assert_eq!(queue.apply(fail(Some("b"), Route::Device), 0).unwrap().len(), 1);
}

#[test]
fn moving_on_clears_only_that_sessions_host_prompts() {
    let prompted =
        |id, of| Slot { prompt: Prompt::Host(String::from(id)), session: session(of), ..slot(id) };
    let mut queue = queue_of([prompted("a", 0), prompted("b", 0), prompted("c", 1), slot("d")]);
    assert_eq!(
        queue.apply::<bool>(Event::MovedOn(&session(0), Some("b")), 0),
        Ok(vec![("b".into(), Exit::Delegated)])
    );
    assert_eq!(
        queue.apply::<bool>(Event::MovedOn(&session(0), None), 0),
        Ok(vec![("a".into(), Exit::Delegated)])
    );
    assert_eq!(queue.find("1234").unwrap_err(), Refusal::Ambiguous);
}

#[test]
fn the_limits_refuse_the_next_card() {
    let nth = |n: usize| Slot { session: session(n / MAX_IN_A_SESSION), ..slot(&n.to_string()) };
    let mut queue = queue_of((0..MAX_IN_ALL).map(nth));
    assert_eq!(queue.raise(slot("more"), String::new()), Err(Refusal::SessionFull));
    assert_eq!(queue.raise(nth(MAX_IN_ALL), String::new()), Err(Refusal::Full));
}
