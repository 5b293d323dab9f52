//! How the gateway asks, and what it reports.

use std::sync::Arc;

use crate::host::{Endpoint, Host};

/// What a request needs to be allowed.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Ask {
    /// Downloading from a well-known registry, or from one in the person's own settings.
    Packages(Host),
    /// HTTP requests to any other host.
    Host {
        /// The host.
        host: Host,
        /// They may send data and credentials. Otherwise they only download.
        sends: bool,
    },
    /// A connection that the gateway cannot look into.
    Tunnel(Endpoint),
}

/// Why a request failed, where no refusal of the [`Gatekeeper`] was the cause.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Problem {
    /// The client broke off the handshake on seeing the sandbox's certificate.
    #[error(
        "A program does not trust the sandbox's certificate for {0}. Run the command again, and the user is asked for a tunnel."
    )]
    CertificateRejected(Endpoint),
    /// The host has no address that may be dialled.
    #[error("{0} leads to this machine or to a reserved address, which the gateway never dials.")]
    ForbiddenAddress(Host),
    /// The request names another host than its connection does.
    #[error("A request on a connection to {0} named another host, and was refused.")]
    OtherHost(Host),
    /// A registry turned down a request from which the gateway had taken the client's credential.
    #[error(
        "{0} was not sent the command's own credential. The gateway adds only those in the user's own settings, such as ~/.npmrc."
    )]
    CredentialDropped(Host),
    /// The look-up, the connection or the server's certificate failed.
    #[error("The gateway could not reach {endpoint}: {cause}.")]
    Unreachable {
        /// The destination.
        endpoint: Endpoint,
        /// What went wrong.
        cause: String,
    },
}

/// Decides for the gateway.
pub trait Gatekeeper: Send + Sync + 'static {
    /// Whether `ask` has been allowed already. It must not block.
    fn is_open(&self, ask: &Ask) -> bool;

    /// Whether `ask` is allowed. It may block until the person has answered.
    fn ask(&self, ask: &Ask) -> bool;

    /// Whether a client of `endpoint` has been reported as [`Problem::CertificateRejected`], by this
    /// command or an earlier one.
    fn rejects_certificate(&self, endpoint: &Endpoint) -> bool;

    /// Takes note of a failure.
    fn report(&self, problem: Problem);
}

/// Asks without holding up the other connections.
pub(crate) async fn allows(keeper: &Arc<dyn Gatekeeper>, ask: Ask) -> bool {
    if keeper.is_open(&ask) {
        return true;
    }
    let keeper = keeper.clone();
    tokio::task::spawn_blocking(move || keeper.ask(&ask)).await.unwrap_or(false)
}
