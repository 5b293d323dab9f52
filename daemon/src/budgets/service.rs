//! All sessions' budgets, and the events that feed them.

use std::{collections::HashMap, fmt::Display, sync::Arc};

use approvald_budget::{Activity, Limits, Prices, Spend};
use approvald_proto::{self as pb, Receipt, Stage, event, queue_change::Change};
use approvald_store::Write;
use approvald_transcripts::{ModelCall, Tokens};
use parking_lot::Mutex;

use super::{
    run::{RunBudget, State, UNSAVED_MILLIS},
    words,
};
use crate::{
    config::Settings,
    error::{Error, Result},
    installation::Installation,
    journal::Journal,
    queue::Queue,
    sessions::{Session, Sessions},
    text::shown,
};

pub(crate) struct Budgets {
    pub(super) installation: Arc<Installation>,
    pub(super) settings: Arc<Settings>,
    pub(super) sessions: Arc<Sessions>,
    pub(super) queue: Arc<Queue>,
    pub(super) journal: Arc<Journal>,
    runs: Mutex<HashMap<Arc<str>, Arc<RunBudget>>>,
}

/// What to do about a session that has no budget yet.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IfMissing {
    Create,
    Fail,
}

impl Budgets {
    pub(crate) fn new(
        installation: Arc<Installation>,
        settings: Arc<Settings>,
        sessions: Arc<Sessions>,
        queue: Arc<Queue>,
        journal: Arc<Journal>,
    ) -> Self {
        Self { installation, settings, sessions, queue, journal, runs: Mutex::default() }
    }

    /// The budget of the session with this id.
    pub(super) fn run(&self, id: &str, if_missing: IfMissing) -> Result<Arc<RunBudget>> {
        let mut runs = self.runs.lock();
        if let Some(run) = runs.get(id) {
            return Ok(run.clone());
        }
        let unreadable = |cause: &dyn Display| {
            Error::Failed(format!("the session's budget cannot be read: {cause}"))
        };
        let store = &self.journal.store;
        let key = hex::encode(&store.salted_hash(id.as_bytes())[..16]);
        let json = store.budget(&key).map_err(|cause| unreadable(&cause))?;
        if json.is_none() && if_missing == IfMissing::Fail {
            return Err(Error::not_found(
                "no session has this id; `approvalctl sessions` lists them",
            ));
        }
        let run = RunBudget::open(id, key, json.as_deref()).map_err(|cause| unreadable(&cause))?;
        if runs.len().is_power_of_two() {
            runs.retain(|_, run| Arc::strong_count(run) > 1 || run.state.lock().is_in_use());
        }
        Ok(runs.entry(run.id.clone()).or_insert(Arc::new(run)).clone())
    }

    pub(super) fn limits(&self) -> Limits {
        self.settings.current().limits
    }

    /// Hands all that is unsaved to the store, without waiting for it.
    pub(crate) fn save_all(&self) {
        let unsaved = self.runs.lock().values().filter_map(|run| run.unsaved(1)).collect();
        drop(self.journal.store.commit(unsaved));
    }

    /// Applies an event to its session's budget, and commits that together with `writes`.
    pub(crate) async fn report(
        &self,
        session: &Session,
        event: &pb::Event,
        mut writes: Vec<Write>,
    ) -> Result<Receipt> {
        let mut receipt = Receipt::default();
        // A call-out is part of a call that reports for itself.
        let counts = session.is_named() && event.parent.is_empty();
        if let Some(kind) = event.kind.as_ref().filter(|_| counts) {
            let run = self.run(&session.key.id, IfMissing::Create)?;
            let config = self.settings.refresh().await?;
            run.read(config.clone(), event.session.as_ref()).await?;
            apply(&mut run.state.lock(), &event.id, kind, &config.prices);
            if !matches!(kind, event::Kind::Stage(_)) {
                receipt.evidence = self.news(&run, session, &config.limits);
            }
            receipt.paused = !run.pause(&config.limits).is_empty();
            writes.extend(run.unsaved(UNSAVED_MILLIS));
        }
        if !writes.is_empty() {
            self.journal.store.commit(writes).await?;
        }
        Ok(receipt)
    }

    /// The evidence that has not been reported yet. What is for the person also becomes one notice.
    pub(super) fn news(
        &self,
        run: &RunBudget,
        session: &Session,
        limits: &Limits,
    ) -> Vec<pb::Evidence> {
        let news = run.state.lock().stored.ledger.news(limits);
        if news.is_empty() {
            return Vec::new();
        }
        run.state.lock().is_dirty = true;
        let project = session.project();
        let in_words = |evidence| words::evidence(evidence, limits.escalation, &project);
        let news: Vec<_> = news.into_iter().map(in_words).collect();
        let told: Vec<_> = news.iter().filter(|it| it.for_person).map(|it| &*it.text).collect();
        if !told.is_empty() {
            let agent = session.state.lock().agent.clone();
            let notice = shown(&format!("{} ({agent} session {})", told.join(" "), run.id));
            tracing::info!("{notice}");
            self.journal.feed.publish(Change::Notice(notice));
        }
        news
    }

    /// Reads what the session's transcripts have gained since its last call.
    pub(crate) async fn refresh(&self, id: &str) -> Result<()> {
        self.run(id, IfMissing::Fail)?.read(self.settings.refresh().await?, None).await
    }

    pub(crate) fn show(&self, id: &str) -> Result<pb::Budget> {
        let run = self.run(id, IfMissing::Fail)?;
        let limits = self.limits();
        let evidence = run.pause(&limits);
        let ledger = &run.state.lock().stored.ledger;
        Ok(pb::Budget {
            session: shown(id),
            meters: ledger.meters(&limits).map(words::meter).into(),
            total_tokens: ledger.tokens(),
            paused: !evidence.is_empty(),
            evidence,
            extensions: ledger.extensions(),
            usage_is_missing: ledger.usage_is_missing(),
        })
    }
}

fn apply(state: &mut State, event_id: &str, event: &event::Kind, prices: &Prices) {
    match event {
        event::Kind::Finished(_) => state.note(Activity::Finished),
        event::Kind::Stage(stage) => match Stage::try_from(*stage).unwrap_or_default() {
            Stage::Prompted => {
                state.note(Activity::Prompted);
                state.stored.ledger.prompted();
                state.forget_refusal();
            }
            Stage::TurnEnded => state.note(Activity::Waiting),
            Stage::Started | Stage::Ended | Stage::Unspecified => state.note(Activity::Started),
        },
        event::Kind::Usage(usage) => {
            let pb::Usage { usd_micros, tokens, turns, .. } = *usage;
            let spend = Spend { usd_micros, unpriced_tokens: tokens, tokens, turns, active_ms: 0 };
            if spend != Spend::default() && state.stored.tally.is_new(event_id) {
                state.spend(spend);
            }
            if let Some(call) = usage.call.clone() {
                let tokens = Tokens {
                    input: call.input_tokens,
                    output: call.output_tokens,
                    cache_read: call.cache_read_tokens,
                    cache_write: call.cache_write_tokens,
                    cache_write_hour: 0,
                };
                let call = ModelCall { id: call.id, model: call.model, tokens };
                let spend = state.stored.tally.count(&call, prices);
                state.spend(spend);
            }
        }
    }
}
