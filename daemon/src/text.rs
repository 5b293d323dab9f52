//! Other people's text, made fit to show.

use approvald_base::text::{clip, escape};
use approvald_redact::mask_for_card;

/// How many reasons, warnings or consequences a card lists.
pub(crate) const MAX_ITEMS: usize = 8;
const MAX_ITEM_COLUMNS: usize = 400;
/// More than can fit in those columns.
const MAX_ITEM_BYTES: usize = 16 << 10;

/// `text` with its secrets masked and its control characters escaped.
pub(crate) fn shown(text: &str) -> String {
    escape(&mask_for_card(text)).into()
}

/// Like [`shown`], and short enough that it cannot crowd a card.
pub(crate) fn item(text: &str) -> String {
    clip(&shown_start(text, MAX_ITEM_BYTES), MAX_ITEM_COLUMNS).into()
}

/// Like [`shown`], for the first `bytes` of `text`. Escaping can make text twelve times as long, so
/// the rest is not escaped, and `…` stands for it.
pub(crate) fn shown_start(text: &str, bytes: usize) -> String {
    let masked = mask_for_card(text);
    let (start, rest) = masked.split_at(masked.floor_char_boundary(bytes));
    format!("{}{}", escape(start), if rest.is_empty() { "" } else { "…" })
}

/// At most `limit` different [`item`]s, and then a line that says how many more there are.
pub(crate) fn items<'a>(texts: impl IntoIterator<Item = &'a String>, limit: usize) -> Vec<String> {
    let mut texts = texts.into_iter();
    let mut items = Vec::new();
    while items.len() < limit
        && let Some(text) = texts.next()
    {
        let text = item(text);
        if !items.contains(&text) {
            items.push(text);
        }
    }
    let more = texts.count();
    if more > 0 {
        items.push(format!("… and {more} more."));
    }
    items
}
