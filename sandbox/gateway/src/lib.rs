//! The sandbox's only way to the network: an HTTP proxy that downloads, and asks before anything else.
//!
//! A [`Gateway`] serves the listeners that it is given, for one command. It ends each TLS connection
//! itself, with a certificate from that command's own [`Authority`], and so sees every request:
//!
//! 1. `server` takes the destination from `CONNECT`, or from the request's URL.
//! 2. `download` tells a download from a request that can send data.
//! 3. `exchange` asks the [`Gatekeeper`], and adds the credential that the person's [`Settings`] hold.
//! 4. `upstream` looks the name up, checks its addresses against `address`, and dials one of those.
//!
//! A redirect is never followed. It goes back to the client, whose next request is judged afresh.

mod address;
mod authority;
mod download;
mod exchange;
mod gatekeeper;
mod host;
mod known;
mod network;
#[cfg(test)]
mod random;
mod registry;
mod server;
mod settings;
mod upstream;

pub use authority::{Authority, JAVA_STORE_PASSWORD, bundle};
pub use gatekeeper::{Ask, Gatekeeper, Problem};
pub use host::{Endpoint, Host, InvalidHost};
pub use known::quiet_variables;
pub use network::{Network, SystemNetwork};
pub use server::{Entrance, Gateway, PROXY_USER, Serving};
pub use settings::{CA_VARIABLES, Settings, SettingsCopy, Sources};
