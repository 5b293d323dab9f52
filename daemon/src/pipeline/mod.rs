//! A request's whole way to a decision: validate → judge → budget → ask → save → record.
//!
//! An error at any stage is a refusal. No stage changes a verdict: one that learns something new
//! has the call judged again.

mod ask;
mod events;
mod execution;
mod hints;
mod record;
mod save;
mod validate;

use std::sync::Arc;

use approvald_policy::{Finding, Mode};
use approvald_proto::{self as pb, Decision, Request};

pub(crate) use self::{
    ask::Asking, events::Events, hints::Hints, record::Recorder, save::Saver, validate::Validator,
};
use self::{ask::Resolved, save::Saved};
use crate::{
    budgets::{Budgets, Clearance},
    error::Result,
    judge::Judge,
    peer::Peer,
    reply::Reply,
    resolution::Resolution,
    text::shown,
    user_hooks::UserHooks,
    wire,
};

pub(crate) struct Pipeline {
    pub(crate) validator: Validator,
    pub(crate) user_hooks: UserHooks,
    pub(crate) judge: Arc<Judge>,
    pub(crate) budgets: Arc<Budgets>,
    pub(crate) asking: Asking,
    pub(crate) saver: Saver,
    pub(crate) recorder: Recorder,
}

impl Pipeline {
    /// Decides a request. The decision is on disk before it is returned.
    pub(crate) async fn decide(
        &self,
        peer: Arc<Peer>,
        request: Request,
        reply: &Reply,
    ) -> Result<Decision> {
        let call = self.validator.validate(peer, request).await?;

        let mut advice = self.user_hooks.consult(&call).await?;
        let (mut judged, budget) = tokio::try_join!(
            self.judge.judge(&call, &advice.findings, None),
            self.budgets.guard(&call),
        )?;

        match budget.admit(&call, &judged, reply).await {
            Clearance::Clear => {}
            Clearance::ClearAfterWaiting => {
                judged = self.judge.judge(&call, &advice.findings, None).await?;
            }
            Clearance::Paused(paused) => {
                let resolved = Resolved::without_card(&call, judged, paused).await?;
                return Ok(self.recorder.record(&call, resolved, &budget).await);
            }
        }

        let mut resolved = self.asking.resolve(&call, judged, &advice, &budget, reply).await?;

        let mut saved = self.saver.save(&call, &resolved).await;
        if let Saved::NeedsCard(why) = saved {
            advice.findings.push(Finding::Doubt(why));
            let judged = self.judge.judge(&call, &advice.findings, None).await?;
            resolved = self.asking.resolve(&call, judged, &advice, &budget, reply).await?;
            saved = self.saver.save(&call, &resolved).await;
        }
        if let Saved::NeedsCard(why) | Saved::BrokenPromise(why) = saved {
            resolved.resolution = resolved.resolution.overruled_by(Resolution::blocked(why));
        }

        Ok(self.recorder.record(&call, resolved, &budget).await)
    }

    /// Judges a request under `mode`, or the mode in force. Nobody is asked, and nothing is recorded.
    pub(crate) async fn check(
        &self,
        peer: Arc<Peer>,
        request: Request,
        mode: Option<Mode>,
    ) -> Result<pb::Judgement> {
        let call = self.validator.validate(peer, request).await?;
        let advice = self.user_hooks.consult(&call).await?;
        let judged = self.judge.judge(&call, &advice.findings, mode).await?;
        let mut judgement =
            call.compute(move |_| wire::judgement(&judged.judgement, judged.mode)).await?;
        let warnings = advice.warnings.iter().map(|text| format!("A hook warns: {}", shown(text)));
        judgement.reasons.extend(warnings);
        Ok(judgement)
    }
}
