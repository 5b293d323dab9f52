//! approvald's judge: a [`Request`] and its [`Context`] in, a [`Judgement`] out.
//!
//! The crate does no I/O. What it needs to know about the machine it asks of [`Facts`], and a
//! look-up that fails or hits its bound is never taken as proof.

mod analysis;
mod assess;
mod catalogue;
mod cause;
mod context;
mod decide;
mod effect;
mod facts;
mod fs_view;
mod glob;
mod judgement;
mod matching;
mod mode;
mod pattern;
mod programs;
mod report;
mod request;
mod rule;
mod secret_scan;
mod settings;
mod shell;
mod zone;

pub use catalogue::Program;
pub use cause::Cause;
pub use context::{Context, Machine, Sandbox, Workspace};
pub use facts::{Discovery, Entry, EntryKind, Facts, GitSetting, Listing, Node, Repository};
pub use judgement::{Conditions, Impact, Judgement, Offers, Part, Reason, Risk, Snapshot, Verdict};
pub use mode::{Mode, UnknownMode};
pub use pattern::CommandPattern;
pub use request::{Access, Action, CredentialKind, FileAccess, Finding, Request};
pub use rule::{Rule, RuleAccess, RuleAction, RuleError, Scope, Subject, Switch};
pub use settings::{ProjectRules, Settings};

/// The stack that [`judge`] needs for the most deeply nested input that it accepts.
pub const STACK_BYTES: usize = 64 << 20;

/// Judges one request. Call it on a thread with [`STACK_BYTES`] of stack.
pub fn judge(request: &Request, context: &Context<'_>) -> Judgement {
    let analysis = analysis::Analysis::of(request, context);
    let concerns = assess::concerns(&analysis);
    let assessment = decide::decide(&analysis, concerns);
    report::judgement(analysis, assessment)
}
