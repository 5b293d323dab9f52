//! approvald's judge: a [`Request`] and its [`Context`] in, a [`Judgement`] out.
//!
//! The crate does no I/O. What it needs to know about the machine it asks of [`Facts`], and a
//! look-up that fails or hits its bound is never taken as proof.

mod context;
mod facts;
mod judgement;
mod mode;
pub mod places;
mod request;
mod rule;
mod settings;

pub use context::{Context, Machine, Sandbox, Workspace};
pub use facts::Facts;
pub use judgement::{
    Cause, Conditions, Judgement, Offers, Part, Reason, Risk, Snapshot, Stake, Verdict,
};
pub use mode::{Mode, UnknownMode};
pub use request::{Access, Action, CredentialKind, FileAccess, Finding, Request};
pub use rule::{Rule, RuleAction, RuleError, Subject, Width};
pub use settings::{Program, ProjectRules, Settings};

/// The stack that [`judge`] needs for the most deeply nested input that it accepts.
pub const STACK_BYTES: usize = 64 << 20;

/// Judges one request. Call it on a thread with [`STACK_BYTES`] of stack.
pub fn judge(_request: &Request, context: &Context<'_>) -> Judgement {
    let verdict = if context.mode == Mode::Recommend { Verdict::Deny } else { Verdict::Ask };
    Judgement::whole(verdict, Risk::Medium, Reason::new(Cause::Mode, "Every call asks."))
}
