//! Keeps each session's budget: feeds it usage and time, and holds calls while it is paused.
//!
//! A budget goes by the session's id alone, so a resumed run has the one that it left.

mod check_in;
mod gate;
mod words;

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use approvald_budget::{
    Activity, Format, Ledger, Limits, ModelCall, Spend, Tally, Tokens, Transcripts, WorkClock,
};
use approvald_proto::{self as pb, Receipt, Stage, TranscriptFormat, event, queue_change::Change};
use approvald_store::{Store, Write};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tonic::Status;

pub(crate) use self::{check_in::extend, gate::Gate, words::resume_line};
use crate::{Daemon, card::shown, config::Config, off_thread, sessions::Session};

/// More than this of a transcript is read off the daemon's thread.
const SMALL_READ: u64 = 128 << 10;
/// A crash loses no more active time than this.
const UNSAVED_MILLIS: u64 = 1000;
/// A budget that is idle for this long leaves memory, and stays on disk.
const IDLE: Duration = Duration::from_secs(3600);

/// `Instant` stands still while the machine sleeps, as active time must.
static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// What is stored, as JSON.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Stored {
    ledger: Ledger,
    /// For usage that askers report.
    tally: Tally,
    /// The transcripts, with a tally of their own, as of the counts in `ledger`.
    reading: serde_json::Value,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Reading {
    transcripts: Transcripts,
    tally: Tally,
}

struct Run {
    id: Arc<str>,
    /// Its name in the store.
    key: String,
    state: Mutex<State>,
    reading: Arc<tokio::sync::Mutex<Reading>>,
}

#[derive(Default)]
struct State {
    stored: Stored,
    clock: WorkClock,
    is_dirty: bool,
    unsaved_millis: u64,
    used: Option<Instant>,
    check_in: check_in::CheckIn,
}

#[derive(Default)]
pub(crate) struct Budgets(Mutex<HashMap<Arc<str>, Arc<Run>>>);

impl Budgets {
    /// The budget of the session with this id. With `create` unset, only one that exists.
    fn run(&self, store: &Store, id: &str, create: bool) -> Result<Arc<Run>, Status> {
        let mut runs = self.0.lock();
        if let Some(run) = runs.get(id) {
            return Ok(run.clone());
        }
        let unreadable = |cause: &dyn std::fmt::Display| {
            Status::failed_precondition(format!("the session's budget cannot be read: {cause}"))
        };
        let key = hex::encode(&store.salted_hash(id.as_bytes())[..16]);
        let stored: Stored = match store.budget(&key).map_err(|cause| unreadable(&cause))? {
            Some(json) => serde_json::from_slice(&json).map_err(|cause| unreadable(&cause))?,
            None if create => Stored::default(),
            None => {
                return Err(Status::not_found(
                    "no session has this id; `approvalctl sessions` lists them",
                ));
            }
        };
        let reading = Option::<Reading>::deserialize(&stored.reading)
            .map_err(|cause| unreadable(&cause))?
            .unwrap_or_default();
        if runs.len().is_power_of_two() {
            runs.retain(|_, run| Arc::strong_count(run) > 1 || run.state.lock().is_in_use());
        }
        let state = Mutex::new(State { stored, used: Some(Instant::now()), ..State::default() });
        let run = Arc::new(Run { id: id.into(), key, state, reading: Arc::new(reading.into()) });
        Ok(runs.entry(run.id.clone()).or_insert(run).clone())
    }

    pub(crate) fn save_all(&self, store: &Store) {
        drop(store.commit(self.0.lock().values().filter_map(|run| run.unsaved(1)).collect()));
    }
}

impl State {
    fn is_in_use(&self) -> bool {
        self.is_dirty || self.used.is_some_and(|used| used.elapsed() < IDLE)
    }

    fn note(&mut self, activity: Activity) {
        let active_ms = self.clock.note(activity, EPOCH.elapsed().as_millis() as u64);
        self.stored.ledger.spend(Spend { active_ms, ..Spend::default() });
        self.unsaved_millis += active_ms;
        self.used = Some(Instant::now());
    }

    fn spend(&mut self, spend: Spend) {
        self.stored.ledger.spend(spend);
        self.is_dirty = true;
    }
}

impl Run {
    /// The write that is due, counting active time from `millis` up. Commit it before the next
    /// `await`, so that an older state never lands on a newer one.
    fn unsaved(&self, millis: u64) -> Option<Write> {
        let mut state = self.state.lock();
        if !state.is_dirty && state.unsaved_millis < millis {
            return None;
        }
        (state.is_dirty, state.unsaved_millis) = (false, 0);
        Some(Write::Budget(self.key.clone(), serde_json::to_vec(&state.stored).ok()?))
    }

    /// Counts what is new in the session's transcripts.
    async fn read(
        self: &Arc<Self>,
        config: Arc<Config>,
        transcript: Option<&pb::Transcript>,
    ) -> Result<(), Status> {
        let mut reading = self.reading.clone().lock_owned().await;
        if let Some((format, path)) =
            transcript.and_then(|file| Some((format(file.format())?, Path::new(&file.path))))
            && path.is_absolute()
        {
            reading.transcripts.follow(format, path, &self.id);
        }
        let changed = reading.transcripts.changed();
        if changed.is_empty() {
            return Ok(());
        }
        let (run, is_small) =
            (self.clone(), changed.iter().map(|(_, bytes)| bytes).sum::<u64>() <= SMALL_READ);
        let mut read = move || {
            let (Reading { transcripts, tally }, mut sum) = (&mut *reading, None::<Spend>);
            for (path, _) in &changed {
                let count =
                    |call| sum = Some(sum.unwrap_or_default() + tally.count(&call, &config.prices));
                if let Err(cause) = transcripts.read(path, count) {
                    tracing::debug!("{} cannot be read: {cause}", path.display());
                }
            }
            if let Some(sum) = sum {
                // The counts and the place in the files are stored together, or a restart would count twice.
                let mut state = run.state.lock();
                state.stored.reading = serde_json::to_value(&*reading).unwrap_or_default();
                state.spend(sum);
            }
        };
        if is_small {
            read()
        } else {
            off_thread(read).await?
        }
        Ok(())
    }

    /// The evidence that the agent has not heard yet. The person is told too.
    fn news(&self, daemon: &Daemon, session: &Session, limits: &Limits) -> Vec<pb::Evidence> {
        let mut state = self.state.lock();
        let news: Vec<_> =
            state.stored.ledger.news(limits).into_iter().map(words::evidence).collect();
        state.is_dirty |= !news.is_empty();
        for evidence in &news {
            let notice = shown(&format!(
                "{} (session {}): {}",
                session.state.lock().agent,
                self.id,
                evidence.text
            ));
            tracing::info!("{notice}");
            daemon.desk.publish(Change::Notice(notice));
        }
        news
    }

    fn pause(&self, limits: &Limits) -> Vec<pb::Evidence> {
        self.state.lock().stored.ledger.pause(limits).into_iter().map(words::evidence).collect()
    }
}

fn format(format: TranscriptFormat) -> Option<Format> {
    match format {
        TranscriptFormat::Unspecified => None,
        TranscriptFormat::Claude => Some(Format::Claude),
        TranscriptFormat::Codex => Some(Format::Codex),
        TranscriptFormat::Gemini => Some(Format::Gemini),
        TranscriptFormat::Copilot => Some(Format::Copilot),
    }
}

/// Applies an event to its session's budget. Commit the write before the next `await`.
pub(crate) async fn report(
    daemon: &Arc<Daemon>,
    session: &Session,
    transcript: Option<&pb::Transcript>,
    id: &str,
    event: &event::Kind,
) -> Result<(Option<Write>, Receipt), Status> {
    if !session.is_named() {
        return Ok(Default::default());
    }
    let (run, config) =
        (daemon.budgets.run(&daemon.store, &session.key.id, true)?, daemon.config());
    run.read(config.clone(), transcript).await?;
    let mut state = run.state.lock();
    match event {
        event::Kind::Finished(_) => state.note(Activity::Finished),
        event::Kind::Stage(stage) => match Stage::try_from(*stage).unwrap_or_default() {
            Stage::Prompted => {
                state.note(Activity::Prompted);
                state.stored.ledger.prompted();
                state.check_in.prompted();
            }
            Stage::TurnEnded => state.note(Activity::Waiting),
            Stage::Started | Stage::Ended | Stage::Unspecified => state.note(Activity::Started),
        },
        event::Kind::Usage(usage) => {
            let pb::Usage { usd_micros, tokens, turns, .. } = *usage;
            let spend = Spend { usd_micros, unpriced_tokens: tokens, tokens, turns, active_ms: 0 };
            if spend != Spend::default() && state.stored.tally.is_new(id) {
                state.spend(spend);
            }
            if let Some(call) = usage.call.clone() {
                let (input, output) = (call.input_tokens, call.output_tokens);
                let tokens = Tokens {
                    input,
                    output,
                    cache_read: call.cache_read_tokens,
                    cache_write: call.cache_write_tokens,
                    cache_write_hour: 0,
                };
                let spend = state
                    .stored
                    .tally
                    .count(&ModelCall { id: call.id, model: call.model, tokens }, &config.prices);
                state.spend(spend);
            }
        }
    }
    drop(state);
    let evidence = if matches!(event, event::Kind::Stage(_)) {
        Vec::new()
    } else {
        run.news(daemon, session, &config.limits)
    };
    Ok((
        run.unsaved(UNSAVED_MILLIS),
        Receipt { evidence, paused: !run.pause(&config.limits).is_empty() },
    ))
}

/// Reads what the session's transcripts have gained since its last call.
pub(crate) async fn refresh(daemon: &Daemon, id: &str) -> Result<(), Status> {
    daemon.budgets.run(&daemon.store, id, false)?.read(daemon.config(), None).await
}

pub(crate) fn show(daemon: &Daemon, id: &str) -> Result<pb::Budget, Status> {
    let (run, limits) = (daemon.budgets.run(&daemon.store, id, false)?, daemon.config().limits);
    let evidence = run.pause(&limits);
    let ledger = &run.state.lock().stored.ledger;
    Ok(pb::Budget {
        session: shown(id),
        meters: ledger.meters(&limits).map(words::meter).into(),
        total_tokens: ledger.tokens(),
        paused: !evidence.is_empty(),
        evidence,
        extensions: ledger.extensions(),
    })
}
