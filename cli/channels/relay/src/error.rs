//! What can go wrong between two machines.

use std::{io, net::SocketAddr, path::PathBuf};

/// Why pairing, listening or serving failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The relay's URL is malformed.
    #[error("`{url}` is not a relay's URL: {fault}")]
    BadUrl {
        /// The URL, escaped.
        url: String,
        /// What is wrong with it.
        fault: &'static str,
    },
    /// The URL is plain HTTP, to a host that is not this machine.
    #[error(
        "the relay on {0} would be reached over plain HTTP, which is allowed only for localhost; \
         use https://, or bring the relay to localhost with `ssh -R`"
    )]
    PlainHttp(String),
    /// No reply came from the relay.
    #[error("the relay at {url} is unreachable: {cause}")]
    Unreachable {
        /// The relay.
        url: String,
        /// What the network said.
        cause: String,
    },
    /// A reply came, but not the one that the protocol calls for.
    #[error("the relay at {url} {fault}")]
    BadReply {
        /// The relay.
        url: String,
        /// What it did.
        fault: String,
    },
    /// The pairing code is not well formed.
    #[error("the pairing code is mistyped: {0}; copy the whole line that `approvalctl pair` shows")]
    MistypedCode(String),
    /// The relay holds nothing under the pairing code.
    #[error(
        "the relay at {0} knows no such pairing code: it is mistyped or has expired; copy it \
         again, or run `approvalctl pair` on the other machine for a new one"
    )]
    UnknownCode(String),
    /// The requester no longer waits for the code.
    #[error(
        "the pairing code has expired; run `approvalctl pair` on the other machine for a new one"
    )]
    ExpiredCode,
    /// Another approver took the code first.
    #[error(
        "the pairing code has already been used, by `{0}`; if that is not a device of yours, \
         remove it on the other machine with `approvalctl devices remove`"
    )]
    UsedCode(String),
    /// The code comes from this very home.
    #[error(
        "this pairing code was made here; run `approvalctl accept` on the machine that is to answer"
    )]
    OwnCode,
    /// Nobody used the code in time.
    #[error("the pairing code has expired, and nobody accepted it; run `approvalctl pair` again")]
    NotAccepted,
    /// A stored pairing cannot be used.
    #[error("the pairing with `{0}` is damaged; pair the two machines again")]
    BadPairing(String),
    /// The file of private keys is missing or is not one.
    #[error("this machine's keys in {} are lost or damaged; delete that file, and pair again", .0.display())]
    BadKeys(PathBuf),
    /// There is no requester to listen to.
    #[error(
        "no machine sends its cards here; run `approvalctl pair --relay URL` on that machine, \
         and `approvalctl accept CODE` on this one"
    )]
    NotPaired,
    /// Two listeners would raise every card twice.
    #[error("`approvalctl listen` is already running; one serves every paired machine")]
    AlreadyListening,
    /// A message could not be encrypted.
    #[error(
        "a message could not be sealed to the other machine's key; pair the two machines again"
    )]
    Unsealable,
    /// The relay cannot listen.
    #[error("cannot serve on {address}: {cause}; choose another port with --port")]
    Bind {
        /// Where it was to listen.
        address: SocketAddr,
        /// What the system said.
        cause: io::Error,
    },
    /// The page cannot be served.
    #[error(
        "the phone's page cannot be served on port {port}: {cause}; free that port, or pair with \
         another --port"
    )]
    PagePort {
        /// The loopback port.
        port: u16,
        /// What the system said.
        cause: io::Error,
    },
    /// The page's URL has an address for a host.
    #[error("a passkey needs a host name, and {0} has an IP address; use a name, or localhost")]
    PageOnAddress(String),
    /// The page's URL does not answer.
    #[error("this machine cannot open {url}: {cause}")]
    PageUnreachable {
        /// The page.
        url: String,
        /// What the network or the server said.
        cause: String,
    },
    /// The page's URL serves something else.
    #[error(
        "{0} does not serve this approvald's page; point it at this machine's --port, or put the \
         files of `approvalctl relay page` there"
    )]
    OtherPage(String),
    /// Something other than the page used a phone's code.
    #[error("`{0}` used the code, but made no passkey; open the link in a browser")]
    NoPasskey(String),
    /// Pushes cannot be signed.
    #[error(transparent)]
    Push(#[from] approvald_phone::push::Error),
    /// A file of approvald's own cannot be used.
    #[error("cannot use {}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// This machine's daemon failed.
    #[error(transparent)]
    Daemon(#[from] approvald_sdk::Error),
}

impl Error {
    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }
}
