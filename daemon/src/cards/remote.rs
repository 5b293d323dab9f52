//! Cards that a paired machine sends.

use approvald_base::text::clip;
use approvald_proto::{self as pb, Card, CredentialSet, Offer, Remote};
use approvald_redact::mask_for_card;

use super::{escaping::Escaper, excerpt, lines::Line};
use crate::text::{MAX_ITEMS, item, items};

/// Another machine's card. Nothing in it is trusted to be escaped or short.
pub(super) fn card(remote: &Remote) -> Card {
    let missing = Card::default();
    let far = remote.card.as_ref().unwrap_or(&missing);
    let list = |texts: &[String]| items(texts, 3 * MAX_ITEMS + 1);
    let set = |set: &CredentialSet| CredentialSet {
        name: item(&set.name),
        variables: list(&set.variables),
    };
    let offer = |offer: &Offer| Offer {
        label: clip(&item(&offer.label), 30).into(),
        covers: Escaper::default().visible(&mask_for_card(&offer.covers)),
        ..*offer
    };
    let whole: &[pb::Line] = if far.details.is_empty() { &far.excerpt } else { &far.details };
    let is_code = far.code.len() == 4 && far.code.bytes().all(|byte| byte.is_ascii_digit());
    let mut escaper = Escaper::default();
    let input =
        excerpt::card_of(whole.iter().map(|it| Line::from_wire(it, &mut escaper)).collect());
    Card {
        code: if is_code { far.code.clone() } else { String::new() },
        kind: far.kind().into(),
        risk: far.risk().into(),
        credential_kind: far.credential_kind().into(),
        remote_host: item(&remote.host),
        agent: item(&far.agent),
        session: item(&far.session),
        project: item(&far.project),
        cwd: item(&far.cwd),
        tool: item(&far.tool),
        description: item(&far.description),
        reasons: list(&far.reasons),
        consequences: list(&far.consequences),
        warnings: list(&far.warnings),
        unconfined_parts: list(&far.unconfined_parts),
        credentials: far.credentials.iter().take(MAX_ITEMS).map(set).collect(),
        offers: far.offers.iter().take(5).map(offer).collect(),
        shortened: input.shortened || (far.shortened && far.details.is_empty()),
        ..input
    }
}
