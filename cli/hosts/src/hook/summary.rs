//! What is kept of a request once it has been sent.

use approvald_sdk::{Request, proto::action::Kind};

/// What a reply needs to know of its request.
#[derive(Default)]
pub(crate) struct RequestSummary {
    /// The shell line, if it is one.
    pub(crate) command: Option<String>,
    pub(crate) bookkeeping: bool,
    pub(crate) host_sandbox: bool,
}

impl RequestSummary {
    pub(super) fn of(request: &Request) -> Self {
        Self {
            host_sandbox: request.host_sandbox,
            command: match request.kind() {
                Some(Kind::Shell(shell)) => Some(shell.command.clone()),
                _ => None,
            },
            bookkeeping: matches!(request.kind(), Some(Kind::Bookkeeping(_))),
        }
    }
}
