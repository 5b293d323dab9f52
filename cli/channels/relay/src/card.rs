//! A card on the wire: whole for another approvald, and as a few lines for any other approver.

use std::iter;

use approvald_base::text::{clip, duration, escape};
use approvald_phone::Screen;
use approvald_sdk::{
    Card, Reach, Word,
    proto::{CredentialKind, Line, LineKind, Offer, Risk},
};
use prost::Message;
use serde_json::json;

use crate::{
    cut::{cut, cut_around_risks, line},
    protocol::{
        MAX_TTL_SECS, Request, RequestExtra,
        encoding::{b64u, first_units, from_b64u},
    },
};

/// The largest card that fits in a message, next to the plain lines and after two rounds of base64.
const CARD_BYTES: usize = 24_000;
/// The same for a phone's screen, which needs no plain lines beside it.
const SCREEN_BYTES: usize = 34_000;
/// What other approvers show whole, in UTF-16 units and in lines.
const SUMMARY_UNITS: usize = 250;
const LINE_UNITS: usize = 300;
const DETAIL_LINES: usize = 11;
/// The bounds that `Card.excerpt` promises to surfaces.
const EXCERPT_LINES: usize = 10;
const EXCERPT_COLUMNS: usize = 200;

/// The members of a request that describe `card`.
pub fn describe(card: &Card) -> Request {
    let mut whole = Card { position: 0, total: 0, shown_elsewhere: false, ..card.clone() };
    // A digest could confirm a guess at a masked secret, and the approver has no use for it.
    whole.digest.clear();
    if whole.encoded_len() > CARD_BYTES {
        cut(&mut whole, CARD_BYTES);
    }
    let (summary, detail) = plain_lines(card);
    let extra = RequestExtra { card: b64u(whole.encode_to_vec()), ..RequestExtra::default() };
    Request { summary, detail, approvald: Some(extra), ..outline(card) }
}

/// The same for a phone, whose every allow needs its passkey.
pub fn describe_for_phone(card: &Card) -> Request {
    let laid_out = |card: &Card| json!(Screen::of(card)).to_string();
    // A card can have megabytes of details, which are not worth laying out to learn that.
    let mut screen = (card.encoded_len() <= SCREEN_BYTES).then(|| laid_out(card));
    // JSON takes more room than protobuf, by a factor that depends on the text.
    let mut budgets = iter::successors(Some(SCREEN_BYTES - 2000), |bytes| Some(bytes * 2 / 3))
        .take_while(|bytes| *bytes > 0);
    while screen.as_ref().is_none_or(|screen| screen.len() > SCREEN_BYTES)
        && let Some(bytes) = budgets.next()
    {
        let mut shorter = card.clone();
        cut_around_risks(&mut shorter, bytes);
        screen = Some(laid_out(&shorter));
    }
    let extra =
        RequestExtra { screen: b64u(screen.unwrap_or_default()), ..RequestExtra::default() };
    Request { biometry: true, approvald: Some(extra), ..outline(card) }
}

/// The members of a request that hold none of the card's text.
fn outline(card: &Card) -> Request {
    let action = match card.credential_kind() {
        CredentialKind::Unspecified => CredentialKind::Run,
        kind => kind,
    };
    let ttl_seconds = card.offer(Reach::Timed).map(|offer| offer.ttl_secs);
    Request {
        action: action.word().into(),
        code: card.code.clone(),
        ttl_seconds: ttl_seconds.filter(|seconds| (1..=MAX_TTL_SECS).contains(seconds)),
        ..Request::default()
    }
}

/// The card that `request` describes. Its text is as the sender wrote it, and the daemon escapes it.
pub fn read(request: &Request) -> Card {
    let whole = request.approvald.as_ref().and_then(|extra| from_b64u::<Vec<u8>>(&extra.card));
    let whole = whole.and_then(|bytes| Card::decode(bytes.as_slice()).ok());
    let mut card = whole.unwrap_or_else(|| from_plain_lines(request));
    card.code = clip(&escape(&request.code), 12).into();
    card.needs_passkey = request.biometry;
    card.offers.retain(|offer| offer.reach() != Reach::Timed || request.ttl_seconds.is_some());
    card
}

fn from_plain_lines(request: &Request) -> Card {
    let texts: Vec<_> =
        iter::once(&request.summary).chain(&request.detail).map(|text| escape(text)).collect();
    let details: Vec<_> = texts.iter().map(|text| line(LineKind::Text, text)).collect();
    let clipped = texts
        .iter()
        .take(EXCERPT_LINES)
        .map(|text| line(LineKind::Text, &clip(text, EXCERPT_COLUMNS)));
    let excerpt: Vec<_> = clipped.collect();
    let offer = |reach: Reach, label: String, covers: &str, ttl_secs| Offer {
        reach: reach.into(),
        label,
        covers: covers.into(),
        ttl_secs,
    };
    let timed = request.ttl_seconds.map(|seconds| {
        let label = format!("Allow {}", duration(seconds.into()));
        offer(Reach::Timed, label, "what the other machine counts as the same request", seconds)
    });
    Card {
        tool: clip(&escape(&request.action), 40).into(),
        credential_kind: CredentialKind::from_word(&request.action).unwrap_or_default().into(),
        risk: Risk::High.into(),
        reasons: vec!["the other machine asks, and does not say how risky this is".into()],
        preview: clip(&escape(&request.summary), 100).into(),
        shortened: excerpt != details,
        excerpt,
        details,
        offers: iter::once(offer(Reach::Once, "Allow once".into(), "this call", 0))
            .chain(timed)
            .collect(),
        expires_at: request.expires,
        ..Card::default()
    }
}

fn plain_lines(card: &Card) -> (String, Vec<String>) {
    let sets =
        card.credentials.iter().map(|set| format!("{} ({})", set.name, set.variables.join(", ")));
    let listed = [
        (format!("Risk {}", card.risk().word()), card.reasons.join("; ")),
        ("At stake".into(), card.consequences.join("; ")),
        ("Warning".into(), card.warnings.join("; ")),
        ("Outside the sandbox".into(), card.unconfined_parts.join("; ")),
        ("Credentials".into(), sets.collect::<Vec<_>>().join("; ")),
    ];
    // The id makes each request differ from the last. An approver that keeps timed grants of its own
    // would otherwise apply one to a call that only looks the same, once masked and cut.
    let origin = format!("Request {}: {} {} in {}", card.id, card.agent, card.tool, card.cwd);
    let listed = listed
        .iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(name, text)| format!("{name}: {text}"));
    let facts: Vec<_> = listed.chain([origin]).collect();

    let room = DETAIL_LINES - facts.len();
    let mut detail = quoted(&card.details, room + 1);
    let too_long = |text: &String| first_units(text, LINE_UNITS).len() < text.len();
    let whole = detail.len() <= room && !facts.iter().any(too_long);
    if !whole {
        detail = quoted(&card.excerpt, room - 1);
        detail.push(format!(
            "Cut to fit. `approvalctl show {}` on that machine has it all.",
            card.code
        ));
    }
    detail.extend(facts.iter().map(|fact| shortened(fact, LINE_UNITS)));
    (shortened(&card.preview, SUMMARY_UNITS), detail)
}

/// At most `max_rows` rows of `lines`, each behind a mark so that it cannot pass for a line of ours.
fn quoted(lines: &[Line], max_rows: usize) -> Vec<String> {
    let mut rows = Vec::new();
    for line in lines.iter().take(max_rows) {
        let text = line.text();
        let mut rest = text.as_str();
        let mut mark = match line.kind() {
            LineKind::Text => '│',
            LineKind::Added => '+',
            LineKind::Removed => '-',
            LineKind::Note => '·',
        };
        while rows.len() < max_rows && (mark != '↳' || !rest.is_empty()) {
            let row = first_units(rest, LINE_UNITS - 2);
            rows.push(format!("{mark} {row}"));
            mark = '↳';
            rest = &rest[row.len()..];
        }
    }
    rows
}

fn shortened(text: &str, units: usize) -> String {
    if first_units(text, units).len() == text.len() {
        text.into()
    } else {
        format!("{}…", first_units(text, units - 1))
    }
}

#[cfg(test)]
mod tests {
    use approvald_sdk::proto::CredentialSet;

    use super::*;
    use crate::protocol::{self, Keys, MAX_MESSAGE_BYTES};

    fn card(lines: &[&str]) -> Card {
        let details: Vec<_> = lines.iter().map(|text| line(LineKind::Text, text)).collect();
        let offers = [Reach::Once, Reach::Timed, Reach::Always].map(|reach| Offer {
            reach: reach.into(),
            ttl_secs: 900,
            ..Offer::default()
        });
        let excerpt = vec![line(LineKind::Text, "rm -rf risky")];
        Card { code: "4711".into(), excerpt, details, offers: offers.into(), ..Card::default() }
    }

    #[test]
    fn a_card_that_fits_arrives_whole() {
        let card = Card { cwd: "/srv/日本".into(), ..card(&["one", "", "three"]) };
        let request = describe(&card);
        assert_eq!(read(&request), card);
        assert_eq!(request.detail[..3], ["│ one", "│ ", "│ three"]);
        assert_eq!(request.ttl_seconds, Some(900));
    }

    #[test]
    fn a_cut_card_says_so_keeps_its_risky_part_and_offers_nothing_lasting() {
        let request = describe(&card(&[&"x".repeat(60_000)]));
        let arrived = read(&request);
        assert!(arrived.warnings[0].contains("was cut") && arrived.shortened);
        assert_eq!(arrived.details.last().unwrap().text(), "rm -rf risky");
        assert!(arrived.details[0].text().len() > 20_000 && arrived.offer(Reach::Always).is_none());
        assert_eq!(request.detail[0], "│ rm -rf risky");
        assert!(request.detail[1].starts_with("Cut to fit"));
    }

    #[test]
    fn a_phone_gets_every_risky_part_of_a_cut_card_or_else_no_allow() {
        let screen = |risky: &str| {
            let mut card = card(&[&"x".repeat(60_000), risky, &"x".repeat(60_000)]);
            card.details[1].segments[0].risky = true;
            let screen = describe_for_phone(&card).approvald.unwrap().screen;
            serde_json::from_slice::<serde_json::Value>(&from_b64u::<Vec<u8>>(&screen).unwrap())
                .unwrap()
        };
        let fits = screen("not in the excerpt");
        assert!(fits["details"].to_string().contains("not in the excerpt"));
        assert_eq!(fits["offers"][0]["reach"], "once");
        let too_large = screen(&"y".repeat(20_000));
        assert_eq!(too_large["offers"], json!([]));
        assert!(too_large["facts"].to_string().contains("can only be denied"));
    }

    #[test]
    fn any_card_fits_in_one_message_and_in_what_other_approvers_show() {
        let keys = Keys::from_secret(&[1; 64]).unwrap();
        for filler in ["\"", "\\", "日", "😀"] {
            for (length, count) in
                [(0, 30_000), (1, 5000), (40, 40), (200, 10), (300, 4), (30_000, 2)]
            {
                let (text, short) = (filler.repeat(length), || filler.repeat(length));
                let list = || vec![text.clone(); count];
                let mut card = card(&vec![text.as_str(); count]);
                card.excerpt = card.details.iter().take(EXCERPT_LINES).cloned().collect();
                (card.agent, card.session, card.project, card.cwd) =
                    (short(), short(), short(), short());
                (card.tool, card.preview, card.description) = (short(), short(), short());
                (card.reasons, card.consequences, card.warnings, card.unconfined_parts) =
                    (list(), list(), list(), list());
                card.credentials = vec![CredentialSet { name: short(), variables: list() }; 9];
                let request = Request {
                    host: "\"".repeat(64),
                    from: "k".repeat(52),
                    id: "i".repeat(22),
                    ..describe(&card)
                };
                assert!(request.detail.len() <= DETAIL_LINES);
                assert!(
                    request.detail.iter().all(|line| line.encode_utf16().count() <= LINE_UNITS)
                );
                assert!(read(&request).encoded_len() <= CARD_BYTES, "{filler} {length} {count}");
                let sealed = protocol::seal(
                    &protocol::Message::Request(request.clone()),
                    &keys,
                    keys.public(),
                )
                .unwrap();
                assert!(sealed.len() <= MAX_MESSAGE_BYTES, "{filler} {length} {count}");

                let screen = describe_for_phone(&card).approvald;
                let for_phone = Request { approvald: screen, detail: Vec::new(), ..request };
                let sealed =
                    protocol::seal(&protocol::Message::Request(for_phone), &keys, keys.public())
                        .unwrap();
                assert!(sealed.len() <= MAX_MESSAGE_BYTES, "{filler} {length} {count}");
            }
        }
    }

    #[test]
    fn a_request_without_additions_becomes_a_card() {
        let detail = vec!["d".repeat(500); 20];
        let request = Request {
            action: "reveal".into(),
            summary: "Show\nit".into(),
            detail,
            ..Request::default()
        };
        let card = read(&request);
        assert_eq!(
            (card.preview.as_str(), card.credential_kind()),
            ("Show⏎it", CredentialKind::Reveal)
        );
        assert_eq!((card.excerpt.len(), card.details.len(), card.shortened), (10, 21, true));
        assert_eq!(card.offers.len(), 1);
    }
}
