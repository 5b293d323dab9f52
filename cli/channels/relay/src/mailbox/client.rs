//! Posting to a relay and reading from it, without trusting it.

use std::{error::Error as StdError, iter, time::Duration};

use approvald_base::text::{clip, duration, escape};
use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use http::{Method, Request, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{BOX_MESSAGES, MAX_POST_BYTES, MAX_WAIT};
use crate::{Error, protocol::Url};

/// How long a reply may take, beyond any wait that was asked for.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than the time after which a relay closes an idle connection.
const KEEP_IDLE: Duration = Duration::from_secs(10);
/// Twice a full box.
const MAX_REPLY_BYTES: usize = 2 * BOX_MESSAGES * MAX_POST_BYTES;
/// The least time between reads that bring nothing new.
const READ_PAUSE: Duration = Duration::from_millis(500);

type Cause = Box<dyn StdError + Send + Sync>;

/// A client of one relay. Clones share its connections.
#[derive(Clone)]
pub struct Client {
    url: Url,
    http: Http,
}

/// Plain HTTP has a client of its own, so that it needs no root certificates, which containers often lack.
#[derive(Clone)]
enum Http {
    Plain(legacy::Client<HttpConnector, Full<Bytes>>),
    Secure(legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>),
}

/// The result of one read.
#[derive(Debug, PartialEq)]
pub struct Page {
    /// The messages, oldest first.
    pub messages: Vec<String>,
    /// The cursor for the next read.
    pub next: i64,
}

/// Follows one box through outages. After one, it gives the box's messages again from the first.
pub struct Reader(BoxStream<'static, Result<Vec<String>, Error>>);

impl Client {
    /// A client for `url`. For HTTPS it trusts the system's root certificates.
    pub fn new(url: Url) -> Result<Self, Error> {
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.enforce_http(false);
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new()).pool_idle_timeout(KEEP_IDLE);
        let http = if url.is_https() {
            #[allow(
                deprecated,
                reason = "no post-quantum exchange, but the sealed messages have none either"
            )]
            let provider = rustls::crypto::ring::default_provider();
            let tls = HttpsConnectorBuilder::new()
                .with_provider_and_native_roots(provider)
                .map_err(|_| Error::Unreachable {
                    url: url.to_string(),
                    cause:
                        "this machine has no root certificates; install them, or set SSL_CERT_FILE"
                            .into(),
                })?;
            Http::Secure(builder.build(tls.https_only().enable_http1().wrap_connector(tcp)))
        } else {
            Http::Plain(builder.build(tcp))
        };
        Ok(Self { url, http })
    }

    /// Posts one message to a box.
    pub async fn post(&self, id: &str, message: &str) -> Result<(), Error> {
        self.call(Method::POST, id, json!({"body": message}).to_string(), Duration::ZERO)
            .await
            .map(drop)
    }

    /// Reads the messages after a cursor, waiting up to `wait` for one.
    pub async fn read(&self, id: &str, after: i64, wait: Duration) -> Result<Page, Error> {
        let target = format!("{id}?after={after}&wait={}", wait.as_secs());
        let reply = self.call(Method::GET, &target, String::new(), wait).await?;
        let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
        let listed = reply["messages"].as_array();
        let listed = listed
            .ok_or_else(|| self.bad_reply("sent no list of messages; check its URL".into()))?;
        let bodies = listed
            .iter()
            .filter(|entry| entry["seq"].is_i64())
            .filter_map(|entry| entry["body"].as_str());
        let messages = bodies.take(2 * BOX_MESSAGES).map(String::from).collect();
        Ok(Page { messages, next: reply["next"].as_i64().unwrap_or(after) })
    }

    /// Follows a box from its first message.
    pub fn follow(&self, id: &str) -> Reader {
        let cursor = Cursor {
            client: self.clone(),
            id: id.into(),
            after: None,
            not_before: Instant::now(),
            failures: 0,
        };
        Reader(
            stream::unfold(cursor, |mut cursor| async { Some((cursor.read().await, cursor)) })
                .boxed(),
        )
    }

    /// Waits before the next try, longer the more have failed in a row.
    pub async fn back_off(failures: u32) {
        if failures > 0 {
            sleep(Duration::from_millis(50 << failures.min(5))).await;
        }
    }

    async fn call(
        &self,
        method: Method,
        target: &str,
        body: String,
        wait: Duration,
    ) -> Result<Bytes, Error> {
        let exchange = async {
            let request = Request::builder()
                .method(method)
                .uri(format!("{}/v1/boxes/{target}", self.url))
                .header(header::CONTENT_TYPE, "application/json")
                .body(Full::from(body))?;
            let reply = match &self.http {
                Http::Plain(client) => client.request(request),
                Http::Secure(client) => client.request(request),
            };
            let (head, body) = reply.await?.into_parts();
            Ok::<_, Cause>((
                head.status,
                Limited::new(body, MAX_REPLY_BYTES).collect().await?.to_bytes(),
            ))
        };
        let limit = wait + TIMEOUT;
        let silence = |_| Err(format!("no reply within {}", duration(limit.as_secs())).into());
        match timeout(limit, exchange).await.unwrap_or_else(silence) {
            Ok((status, body)) if status.is_success() => Ok(body),
            Ok((StatusCode::NOT_FOUND, _)) => {
                Err(self.bad_reply("has no mailbox there (404); check its URL".into()))
            }
            Ok((StatusCode::SERVICE_UNAVAILABLE, _)) => {
                Err(self.bad_reply("is full or down (503)".into()))
            }
            Ok((status, _)) => Err(self.bad_reply(format!("answered {status}"))),
            Err(error) => {
                let root =
                    iter::successors(Some::<&dyn StdError>(&*error), |&error| error.source())
                        .last();
                let cause = root.map(|root| root.to_string()).unwrap_or_default();
                Err(Error::Unreachable {
                    url: self.url.to_string(),
                    cause: clip(&escape(&cause), 200).into(),
                })
            }
        }
    }

    fn bad_reply(&self, fault: String) -> Error {
        Error::BadReply { url: self.url.to_string(), fault }
    }
}

impl Reader {
    /// The next messages, which may be none. Safe to cancel.
    pub async fn next(&mut self) -> Result<Vec<String>, Error> {
        self.0.next().await.unwrap_or(Ok(Vec::new()))
    }
}

struct Cursor {
    client: Client,
    id: String,
    /// `None` until a read has succeeded. That first read does not wait for a message, so that the
    /// caller learns at once that the relay is up.
    after: Option<i64>,
    not_before: Instant,
    failures: u32,
}

impl Cursor {
    async fn read(&mut self) -> Result<Vec<String>, Error> {
        Client::back_off(self.failures).await;
        if self.not_before > Instant::now() {
            sleep_until(self.not_before).await;
        }
        // A failure may have been a restart, after which the old cursor would skip new messages.
        let after = self.after.take();
        let began = Instant::now();
        self.failures = self.failures.saturating_add(1);
        let wait = after.map_or(Duration::ZERO, |_| MAX_WAIT);
        let Page { messages, next } = self.client.read(&self.id, after.unwrap_or(0), wait).await?;
        self.failures = 0;
        if after.is_some_and(|after| next <= after || messages.is_empty()) {
            self.not_before = began + READ_PAUSE;
        }
        if after.is_some_and(|after| next < after) {
            return Ok(Vec::new());
        }
        self.after = Some(next);
        Ok(messages)
    }
}
