//! The `verify` setting: the cards that only a passkey may allow.

use approvald_proto::{Card, CredentialKind, Risk};
use serde::Deserialize;

/// The kinds of card that only a passkey may allow.
#[derive(Default, Deserialize)]
pub(crate) struct Verify(Vec<Subject>);

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Subject {
    Credentials,
    Irrecoverable,
}

impl Verify {
    pub(crate) fn is_set(&self) -> bool {
        !self.0.is_empty()
    }

    /// Whether only a passkey may allow another machine's card. That machine can demand one too.
    pub(crate) fn covers_remote(&self, card: &Card) -> bool {
        let uses_credential = card.credential_kind() != CredentialKind::Unspecified;
        card.needs_passkey || self.covers_call(uses_credential, card.risk() == Risk::Irrecoverable)
    }

    /// Whether only a passkey may allow a call of this sort.
    pub(crate) fn covers_call(&self, uses_credential: bool, is_irrecoverable: bool) -> bool {
        self.0.iter().any(|subject| match subject {
            Subject::Credentials => uses_credential,
            Subject::Irrecoverable => is_irrecoverable,
        })
    }
}
