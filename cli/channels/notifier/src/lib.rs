//! Shows approvald's cards as desktop dialogs, one at a time.
//!
//! The daemon starts this as a process of its own, with an admitted connection as standard input.
//! The dialogs are drawn by zenity, kdialog or osascript.

mod desktop;
mod dialog;
mod markup;
mod page;
#[cfg_attr(target_os = "macos", path = "platform/macos.rs")]
#[cfg_attr(not(target_os = "macos"), path = "platform/linux.rs")]
mod platform;
mod program;
mod schedule;

use std::{
    future::pending,
    io::{self, Write},
    pin::Pin,
    time::Duration,
};

use approvald_sdk::{
    Answerer, Card, Error, Home, Reach,
    proto::{AdmissionCode, CardAnswer, Presence, queue_change::Change},
};
use approvald_view::now;
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    desktop::Desktop,
    dialog::DialogEnd,
    page::{Choice, Page},
    schedule::Schedule,
};

/// How long the daemon honours an admission code.
const CODE_LIFETIME: Duration = Duration::from_secs(60);
/// Notices that may be on their way to the screen at once. The inbox shows them all.
const MAX_NOTICES: usize = 4;

/// Serves the daemon that started this process, until the connection ends.
pub async fn run(home: &Home) -> Result<(), Error> {
    let mut notifier = Notifier {
        home,
        answerer: Answerer::inherited(home).await?,
        desktop: None,
        schedule: Schedule::default(),
        open: None,
        notices: JoinSet::new(),
    };
    match notifier.serve().await {
        Err(Error::Disconnected) => Ok(()),
        ended => ended,
    }
}

struct Notifier<'a> {
    home: &'a Home,
    answerer: Answerer,
    desktop: Option<Desktop>,
    schedule: Schedule,
    open: Option<Dialog>,
    notices: JoinSet<()>,
}

/// The dialog on the screen. Dropping it closes it.
struct Dialog {
    /// The card that it shows. `None` for an admission code.
    card: Option<Card>,
    ending: Pin<Box<dyn Future<Output = DialogEnd>>>,
}

impl Notifier<'_> {
    async fn serve(&mut self) -> Result<(), Error> {
        let mut changes = self.answerer.watch(false).await?;
        let mut caught_up = false;
        loop {
            let idle = caught_up && self.open.is_none() && self.desktop.is_some();
            let wait = if idle { self.schedule.wait(now()) } else { None };
            tokio::select! {
                // Read all waiting changes first, so that the "1 of 5" in a dialog is right.
                biased;
                change = changes.next() => match change?.ok_or(Error::Disconnected)?.change {
                    Some(Change::CaughtUp(_)) => caught_up = true,
                    Some(change) => self.apply(change).await?,
                    None => {}
                },
                ending = ended(&mut self.open) => {
                    if let Some(card) = self.open.take().and_then(|dialog| dialog.card) {
                        self.conclude(card, ending).await?;
                    }
                }
                Some(_) = self.notices.join_next() => {}
                () = sleep(wait.unwrap_or_default()), if wait.is_some() => self.show_next().await?,
            }
        }
    }

    async fn apply(&mut self, change: Change) -> Result<(), Error> {
        match change {
            Change::Raised(card) => {
                // A card is raised again when its asker comes back after a restart.
                self.close(&card.id);
                self.schedule.add(card);
            }
            Change::Settled(settled) => {
                self.schedule.remove(&settled.id);
                self.close(&settled.id);
            }
            Change::Settings(settings) => {
                self.schedule.remind_every(settings.remind_secs);
                // The daemon also sends the settings to have the desktop looked for again, and then
                // waits for the announcement.
                let why_not = self.find_desktop().await;
                self.announce(why_not, "").await?;
            }
            Change::AdmissionCode(AdmissionCode { code, .. }) if code.is_empty() => {
                self.open.take_if(|open| open.card.is_none());
            }
            Change::AdmissionCode(code) => {
                if let Some(desktop) = self.desktop.clone() {
                    let shown = async move { desktop.show_secret(&page::admission(&code)).await };
                    self.show(None, CODE_LIFETIME, shown);
                }
            }
            Change::Notice(text) => {
                if let Some(desktop) = self.desktop.clone()
                    && self.notices.len() < MAX_NOTICES
                {
                    self.notices.spawn(async move { desktop.notify(&text).await });
                }
            }
            Change::CaughtUp(_) => {}
        }
        Ok(())
    }

    async fn show_next(&mut self) -> Result<(), Error> {
        let (Some(desktop), Some(due)) = (self.desktop.clone(), self.schedule.next(now())) else {
            return Ok(());
        };
        let card = due.card;
        let mut details = Vec::new();
        if due.page > 0 {
            match self.answerer.card(&card.id).await {
                Ok(whole) => details = whole.details,
                Err(Error::NotFound(_)) => {
                    self.schedule.remove(&card.id);
                    return Ok(());
                }
                Err(error) => return Err(error),
            }
        }
        let page = Page::new(Card { details, ..card.clone() }, due.page, due.interrupted, now());
        // No dialog program can be raised or updated, so the reminder replaces the dialog.
        self.show(Some(card), self.schedule.reminder(), async move { desktop.ask(&page).await });
        Ok(())
    }

    fn show(
        &mut self,
        card: Option<Card>,
        life: Duration,
        shown: impl Future<Output = DialogEnd> + 'static,
    ) {
        let ending = async move { timeout(life, shown).await.unwrap_or(DialogEnd::Unanswered) };
        self.open = Some(Dialog { card, ending: Box::pin(ending) });
    }

    fn close(&mut self, card_id: &str) {
        self.open.take_if(|open| open.card.as_ref().is_some_and(|card| card.id == card_id));
    }

    async fn conclude(&mut self, card: Card, ending: DialogEnd) -> Result<(), Error> {
        match ending {
            DialogEnd::Chosen(Choice::Deny) => self.answer(&card, Reach::Unspecified).await?,
            DialogEnd::Chosen(Choice::Allow(reach)) => self.answer(&card, reach).await?,
            DialogEnd::Chosen(Choice::Turn(page)) => self.schedule.turn_to(&card.id, page),
            DialogEnd::Chosen(Choice::Later) => self.schedule.put_off(&card.id, now()),
            DialogEnd::TooSoon => self.schedule.pause_for_typing(&card.id, now()),
            DialogEnd::Unanswered => {}
            DialogEnd::Failed(failure) => {
                // Standard error is the daemon's log.
                let _ = writeln!(io::stderr(), "notifier: card {}: {failure}", card.code);
                let failed_on = self.desktop.take();
                if let Some(why_not) = self.find_desktop().await {
                    self.announce(Some(why_not), "").await?;
                }
                // After a new login the card gets another try, on the new desktop.
                if self.desktop.is_none() || self.desktop == failed_on {
                    self.schedule.put_off(&card.id, now());
                    self.announce(Some(failure.to_string()), &card.id).await?;
                }
            }
        }
        Ok(())
    }

    async fn answer(&mut self, card: &Card, reach: Reach) -> Result<(), Error> {
        let answer = CardAnswer { reach: reach.into(), ..CardAnswer::to(card) };
        match self.answerer.answer(answer).await {
            Ok(_) | Err(Error::NotFound(_)) => self.schedule.remove(&card.id),
            Err(Error::Disconnected) => return Err(Error::Disconnected),
            // The card still waits, so its dialog comes back.
            Err(error) => self.apply(Change::Notice(format!("Not answered: {error}"))).await?,
        }
        Ok(())
    }

    /// Looks for the desktop again, and says why if there is none.
    async fn find_desktop(&mut self) -> Option<String> {
        let found = platform::find(self.home).await;
        let why_not = found.as_ref().err().map(ToString::to_string);
        self.desktop = found.ok();
        why_not
    }

    async fn announce(&self, why_not: Option<String>, card_id: &str) -> Result<(), Error> {
        let presence = Presence {
            available: why_not.is_none(),
            why_not: why_not.unwrap_or_default(),
            card_id: card_id.into(),
        };
        match self.answerer.announce(presence).await {
            Err(Error::NotFound(_)) => Ok(()),
            announced => announced,
        }
    }
}

async fn ended(open: &mut Option<Dialog>) -> DialogEnd {
    match open {
        Some(dialog) => dialog.ending.as_mut().await,
        None => pending().await,
    }
}
