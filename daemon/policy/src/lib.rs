//! approvald's judge: a [`Request`] and its [`Context`] in, a [`Judgement`] out.
//!
//! The crate does no I/O. What it needs to know about the machine it asks of [`Facts`], and a
//! look-up that fails or hits its bound is never taken as proof.
//!
//! Each layer uses only those listed before it:
//!
//! | Modules | Job |
//! |---|---|
//! | `arg`, `glob`, `syntax` | Words and shell text |
//! | `request`, `context`, `rule`, `catalogue`, `judgement` and their kin | What goes in and out |
//! | `fs` | The file system as the request will find it |
//! | `analysis` | The steps of a request, each with its effects |
//! | `programs` | What one program does |
//! | `shell`, `action` | What a line or a tool call does |
//! | `decide` | The verdict |

mod action;
mod analysis;
mod arg;
mod catalogue;
mod cause;
mod context;
mod decide;
mod facts;
mod fs;
mod glob;
mod impact;
mod judgement;
mod mode;
mod pattern;
mod permission;
mod programs;
mod request;
mod rule;
mod settings;
mod shell;
mod step;
mod stream;
mod syntax;
mod verdict;
mod zone;

pub use approvald_base::gates::Need;
pub use catalogue::Program;
pub use cause::Cause;
pub use context::{Capabilities, Context, Jobs, Machine, Sandbox, Workspace};
pub use facts::{
    ChangedPaths, Discovery, Entry, EntryKind, Facts, File, GitQuery, GitSetting, Listing, Node,
    Repository, Tracked,
};
pub use impact::Impact;
pub use judgement::{CallOut, Conditions, Judgement, Offers, Part, Reason, Snapshot};
pub use mode::{Mode, UnknownMode};
pub use pattern::CommandPattern;
pub use permission::{Permission, PermissionError};
pub use request::{Access, Action, CredentialKind, FileAccess, Finding, Origin, Request};
pub use rule::{Rule, RuleAccess, RuleAction, RuleError, Scope, Subject, Switch};
pub use settings::{ProjectRules, Settings};
pub use verdict::{Risk, Verdict};

/// The stack that [`judge`] needs for the most deeply nested input that it accepts.
pub const STACK_BYTES: usize = 64 << 20;

/// Judges one request. Call it on a thread with [`STACK_BYTES`] of stack.
pub fn judge(request: &Request, context: &Context<'_>) -> Judgement {
    decide::judgement(&action::analyse(request, context))
}
