//! One reason that bears on a verdict.

use approvald_base::gates::Need;

use crate::cause::Cause;
use crate::permission::Permission;
use crate::rule::Switch;
use crate::verdict::{Risk, Verdict};

/// One reason that bears on the verdict.
#[derive(Clone, Debug)]
pub(crate) struct Concern {
    /// The step that it is about.
    pub step: usize,
    pub cause: Cause,
    pub text: String,
    pub verdict: Verdict,
    pub risk: Risk,
    /// What a rule would have to name to answer it, besides the command.
    pub about: About,
    /// The narrowest permission that covers it.
    pub permission: Option<Permission>,
    /// What it is about can happen inside the sandbox.
    pub fits_sandbox: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum About {
    Command,
    /// `path` is `None` if it cannot be resolved.
    Path {
        path: Option<String>,
        writes: bool,
        redirect: bool,
    },
    Host {
        host: String,
        sends: bool,
    },
    Tool(String),
    Gate(Need),
    Setting(Switch),
}

impl Concern {
    /// Its risk where undo does not cover it.
    pub fn risk_without_undo(&self) -> Risk {
        self.risk.max(self.cause.risk())
    }

    pub fn new(step: usize, cause: Cause, text: String) -> Self {
        use Cause::{AskRule, Delete, Edit, Hook, Mode, ReadOnly, Redirect};
        let about = match cause {
            Cause::RemoteRead => About::Setting(Switch::RemoteReads),
            Redirect => About::Setting(Switch::WorkspaceRedirects),
            _ => About::Command,
        };
        let fits_sandbox = cause.verdict() == Verdict::Confine
            || matches!(cause, AskRule | Delete | Edit | Hook | Mode | ReadOnly | Redirect);
        Self {
            step,
            cause,
            text,
            verdict: cause.verdict(),
            risk: cause.risk(),
            about,
            permission: None,
            fits_sandbox,
        }
    }
}
