//! An HTTP client that trusts no server: each exchange has a time limit and a size limit.

use std::{error::Error as StdError, iter, time::Duration};

use approvald_base::text::{clip, duration, escape};
use bytes::Bytes;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use tokio::time::timeout;

/// How long a reply may take, beyond any wait that was asked for.
pub const TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than the time after which a relay closes an idle connection.
const KEEP_IDLE: Duration = Duration::from_secs(10);

/// Why no reply came, in a few escaped words.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoReply(pub String);

/// Plain HTTP has a client of its own, so that it needs no root certificates, which containers
/// often lack. Clones share their connections. No redirect is followed.
#[derive(Clone)]
pub enum Http {
    Plain(legacy::Client<HttpConnector, Full<Bytes>>),
    Secure(legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>),
}

impl Http {
    /// A client for the scheme of `url`. For HTTPS it trusts the system's root certificates.
    pub fn for_url(url: &str) -> Result<Self, NoReply> {
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.enforce_http(false);
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new()).pool_idle_timeout(KEEP_IDLE);
        if !url.starts_with("https:") {
            return Ok(Self::Plain(builder.build(tcp)));
        }
        #[allow(
            deprecated,
            reason = "no post-quantum exchange, but the sealed messages have none either"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let no_roots = "this machine has no root certificates; install them, or set SSL_CERT_FILE";
        let tls = HttpsConnectorBuilder::new()
            .with_provider_and_native_roots(provider)
            .map_err(|_| NoReply(no_roots.into()))?;
        Ok(Self::Secure(builder.build(tls.https_only().enable_http1().wrap_connector(tcp))))
    }

    /// Sends `request`, and reads a reply of at most `max_bytes` within `limit`.
    pub async fn exchange(
        &self,
        request: Request<String>,
        limit: Duration,
        max_bytes: usize,
    ) -> Result<(StatusCode, Bytes), NoReply> {
        let exchange = async {
            let request = request.map(Full::from);
            let reply = match self {
                Self::Plain(client) => client.request(request),
                Self::Secure(client) => client.request(request),
            };
            let (head, body) = reply.await?.into_parts();
            let body = Limited::new(body, max_bytes).collect().await?.to_bytes();
            Ok::<_, Box<dyn StdError + Send + Sync>>((head.status, body))
        };
        match timeout(limit, exchange).await {
            Ok(reply) => reply.map_err(|error| NoReply::of(&*error)),
            Err(_) => Err(NoReply(format!("no reply within {}", duration(limit.as_secs())))),
        }
    }
}

impl NoReply {
    /// The first cause of `error`.
    pub fn of(error: &dyn StdError) -> Self {
        let root = iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
        Self(clip(&escape(&root.to_string()), 200).into())
    }
}
