//! `run --here`: the card in the asker's own terminal.

use anyhow::Result;
use approvald_sdk::{Asker, Card, Decision, Reach, Request, Step, proto::CardKind};
use approvald_terminal::Prompt;
use approvald_view::Terminal;

use crate::{
    ask,
    ui::{self, Ui},
};

/// Asks, and takes the answer from `prompt` unless another pipe gives it first.
pub(super) async fn decide(
    ui: &Ui,
    asker: &Asker,
    request: Request,
    prompt: Prompt,
) -> Result<Decision> {
    let mut pending = asker.start(request);
    let mut step = pending.next().await?;
    loop {
        let card = match step {
            Step::Decided(decision) => return Ok(decision),
            Step::Queued(card) => card,
        };
        // This terminal cannot allow a credential, a budget or what needs a passkey.
        let is_ours =
            card.kind() == CardKind::ToolCall && card.credentials.is_empty() && !card.needs_passkey;
        if ui.json || !is_ours {
            ask::tell_queued(ui, &card);
        }
        if !is_ours {
            step = pending.next().await?;
            continue;
        }
        let mut shown = whole(ui, &card).await;
        shown.offers.retain(|offer| offer.reach() == Reach::Once);
        let shown = Terminal::of(&prompt).card(&shown);
        let (question, _withdraw) =
            prompt.ask(&format!("{}\nAllow once? [y/N] ", shown.trim_end()))?;
        step = tokio::select! {
            step = pending.next() => {
                prompt.say("\n")?;
                step?
            }
            typed = tokio::task::spawn_blocking(|| question.answer()) => {
                let allow = matches!(typed??.trim().to_lowercase().as_str(), "y" | "yes");
                // Another answer may have come first. The decision says which counted.
                if let Err(cause) = asker.answer_own(&card, allow).await {
                    ui::note(format_args!("approvalctl: {cause}"));
                }
                pending.next().await?
            }
        };
    }
}

/// `card` with all of its input, since there is no key for the details here.
async fn whole(ui: &Ui, card: &Card) -> Card {
    let fetched = async { ui.answerer().await.ok()?.card(&card.id).await.ok() };
    if card.shortened
        && let Some(whole) = fetched.await
    {
        whole
    } else {
        card.clone()
    }
}
