//! One session's budget, in memory and on disk.

use std::{
    path::Path,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use approvald_budget::{Activity, Ledger, Limits, Spend, Tally, WorkClock};
use approvald_proto::{self as pb, Card, Decision, TranscriptFormat, Word};
use approvald_store::Write;
use approvald_transcripts::Transcripts;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::words;
use crate::{config::Config, error::Result, workers::Worker};

/// A crash loses no more active time than this.
pub(super) const UNSAVED_MILLIS: u64 = 1000;
/// A budget that is idle for this long leaves memory, and stays on disk.
const IDLE: Duration = Duration::from_secs(3600);

/// `Instant` stands still while the machine sleeps, as active time must.
static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// What is stored, as JSON.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Stored {
    pub(super) ledger: Ledger,
    /// For usage that askers report.
    pub(super) tally: Tally,
    /// The transcripts, with a tally of their own, as of the counts in `ledger`.
    reading: serde_json::Value,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Reading {
    transcripts: Transcripts,
    tally: Tally,
}

pub(super) struct RunBudget {
    /// The session's id.
    pub(super) id: Arc<str>,
    /// Its name in the store.
    key: String,
    pub(super) state: Mutex<State>,
    /// Locked while transcripts are read.
    reading: Mutex<Reading>,
    reader: Worker,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) stored: Stored,
    pub(super) is_dirty: bool,
    pub(super) check_in: CheckIn,
    clock: WorkClock,
    unsaved_millis: u64,
    used: Option<Instant>,
}

/// The state of the card that asks whether a paused run goes on.
#[derive(Default)]
pub(super) enum CheckIn {
    #[default]
    None,
    Open(watch::Receiver<CheckInProgress>),
    /// The person said stop. An agent that keeps trying does not get to ask again.
    Declined,
}

#[derive(Clone, Default)]
pub(super) struct CheckInProgress {
    pub(super) card: Option<Arc<Card>>,
    pub(super) decision: Option<Decision>,
}

impl State {
    pub(super) fn is_in_use(&self) -> bool {
        self.is_dirty || self.used.is_some_and(|used| used.elapsed() < IDLE)
    }

    pub(super) fn note(&mut self, activity: Activity) {
        let active_ms = self.clock.note(activity, EPOCH.elapsed().as_millis() as u64);
        self.stored.ledger.spend(Spend { active_ms, ..Spend::default() });
        self.unsaved_millis += active_ms;
        self.used = Some(Instant::now());
    }

    pub(super) fn spend(&mut self, spend: Spend) {
        self.stored.ledger.spend(spend);
        self.is_dirty = true;
    }

    /// Lets a check-in be raised again after the person has declined one.
    pub(super) fn forget_refusal(&mut self) {
        if matches!(self.check_in, CheckIn::Declined) {
            self.check_in = CheckIn::None;
        }
    }
}

impl RunBudget {
    /// The budget that is stored as `json`, or a new one.
    pub(super) fn open(id: &str, key: String, json: Option<&[u8]>) -> serde_json::Result<Self> {
        let stored: Stored = json.map(serde_json::from_slice).transpose()?.unwrap_or_default();
        let reading = Option::<Reading>::deserialize(&stored.reading)?.unwrap_or_default();
        Ok(Self {
            id: id.into(),
            key,
            state: Mutex::new(State { stored, used: Some(Instant::now()), ..State::default() }),
            reading: Mutex::new(reading),
            reader: Worker::default(),
        })
    }

    /// The write that is due, counting active time from `millis` up. Call it only while building
    /// a commit: a write that was held back could land on a newer one.
    pub(super) fn unsaved(&self, millis: u64) -> Option<Write> {
        let mut state = self.state.lock();
        if !state.is_dirty && state.unsaved_millis < millis {
            return None;
        }
        state.is_dirty = false;
        state.unsaved_millis = 0;
        Some(Write::Budget(self.key.clone(), serde_json::to_vec(&state.stored).ok()?))
    }

    /// Follows the transcript that `session` names, and counts what is new in all its transcripts.
    /// What cannot be read in time is counted later.
    pub(super) async fn read(
        self: &Arc<Self>,
        config: Arc<Config>,
        session: Option<&pb::Session>,
    ) -> Result<()> {
        let followed = session.and_then(transcript_of);
        if followed.is_none() && self.reading.try_lock().is_some_and(|it| it.transcripts.is_empty())
        {
            return Ok(());
        }
        let this = self.clone();
        let read = move || {
            // It is still locked only if an earlier read has passed its deadline.
            let Some(mut reading) = this.reading.try_lock() else { return };
            if let Some((host, path)) = followed {
                reading.transcripts.follow(&host, Path::new(&path), &this.id);
            }
            if let Some(spend) = reading.count_new(&config) {
                // The counts are stored with the place in the files, or a restart would count
                // twice.
                let place = serde_json::to_value(&*reading).unwrap_or_default();
                let mut state = this.state.lock();
                state.stored.reading = place;
                state.spend(spend);
            }
        };
        self.reader.run(read).await.map(drop)
    }

    /// Why the run is paused. Empty if it is not.
    pub(super) fn pause(&self, limits: &Limits) -> Vec<pb::Evidence> {
        let reasons = self.state.lock().stored.ledger.pause(limits);
        reasons.into_iter().map(|it| words::evidence(it, limits.escalation, "")).collect()
    }
}

impl Reading {
    fn count_new(&mut self, config: &Config) -> Option<Spend> {
        let mut sum = None::<Spend>;
        for (path, _) in self.transcripts.changed() {
            let count = |call| {
                sum = Some(sum.unwrap_or_default() + self.tally.count(&call, &config.prices))
            };
            if let Err(cause) = self.transcripts.read(&path, count) {
                tracing::debug!("{} cannot be read: {cause}", path.display());
            }
        }
        sum
    }
}

/// The host that writes the session's transcript, and its path.
fn transcript_of(session: &pb::Session) -> Option<(String, String)> {
    let transcript = session.transcript.as_ref().filter(|it| Path::new(&it.path).is_absolute())?;
    let host = match transcript.format() {
        TranscriptFormat::Unspecified => &session.agent,
        format => format.word(),
    };
    Some((host.into(), transcript.path.clone()))
}
