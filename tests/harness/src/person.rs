//! A person who watches the queue, and answers each card at once.

use std::{
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
};

use approvald_sdk::{
    Answerer, Home, Launch, Reach,
    proto::{Card, queue_change::Change},
};
use tokio::{runtime, sync::oneshot};

use crate::{PASSPHRASE, TestHome, load::until_up};

/// Answers cards until it is dropped.
pub struct Person {
    seen: Arc<Mutex<Vec<String>>>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Person {
    /// Allows every card, once. Like the others, it gives `user` its passphrase.
    pub fn allowing(user: &TestHome) -> Self {
        Self::answering(user, |_| Some(Reach::Once))
    }

    /// Denies every card.
    pub fn denying(user: &TestHome) -> Self {
        Self::answering(user, |_| None)
    }

    /// Shows the text of each card to `answer`, which says how far to allow it, if the card offers
    /// that. `None` denies it.
    pub fn answering(
        user: &TestHome,
        answer: impl Fn(&str) -> Option<Reach> + Send + 'static,
    ) -> Self {
        user.as_person(["passphrase"]).ok();
        let seen = Arc::<Mutex<Vec<String>>>::default();
        let (home, noted) = (user.home.clone().launching(Launch::Never), seen.clone());
        let (stop, stopped) = oneshot::channel();
        let thread = thread::spawn(move || {
            let note_and_answer = |text: String| {
                noted.lock().unwrap().push(text.clone());
                answer(&text)
            };
            let work = async {
                tokio::select! {
                    () = until_up(async || watch(&home, &note_and_answer).await) => {}
                    _ = stopped => {}
                }
            };
            runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work);
        });
        Self { seen, running: Some((stop, thread)) }
    }

    /// The text of each card that has come since the last call.
    pub fn take_cards(&self) -> Vec<String> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

impl Drop for Person {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn watch(
    home: &Home,
    answer: &impl Fn(String) -> Option<Reach>,
) -> Result<(), approvald_sdk::Error> {
    let answerer = Answerer::connect(home).await?;
    answerer.admit(PASSPHRASE).await?;
    let mut changes = answerer.watch(true).await?;
    while let Some(change) = changes.next().await? {
        let Some(Change::Raised(card)) = change.change else { continue };
        // A card can be withdrawn at any moment.
        let Ok(card) = answerer.card(&card.id).await else { continue };
        let _ = match answer(text_of(&card)) {
            Some(reach) => {
                let is_offered = card.offers.iter().any(|offer| offer.reach() == reach);
                answerer.allow(&card, if is_offered { reach } else { Reach::Once }).await
            }
            None => answerer.deny(&card, "").await,
        };
    }
    Err(approvald_sdk::Error::Disconnected)
}

/// Its reasons, its consequences, and each of its lines after the kind of that line.
fn text_of(card: &Card) -> String {
    let lines = if card.details.is_empty() { &card.excerpt } else { &card.details };
    let lines = lines.iter().map(|line| {
        let text: String = line.segments.iter().map(|segment| segment.text.as_str()).collect();
        format!("{:?}: {text}", line.kind())
    });
    let said = card.reasons.iter().chain(&card.consequences).cloned();
    said.chain(lines).collect::<Vec<_>>().join("\n")
}
