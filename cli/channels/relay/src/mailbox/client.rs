//! Posting to a relay and reading from it, without trusting it.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use http::{Method, Request, StatusCode, header};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::{BOX_MESSAGES, MAX_POST_BYTES, MAX_WAIT};
use crate::{
    Error,
    protocol::Url,
    web::{Http, NoReply, TIMEOUT},
};

/// Twice a full box.
const MAX_REPLY_BYTES: usize = 2 * BOX_MESSAGES * MAX_POST_BYTES;
/// The least time between reads that bring nothing new.
const READ_PAUSE: Duration = Duration::from_millis(500);

/// A client of one relay. Clones share its connections.
#[derive(Clone)]
pub struct Client {
    url: Url,
    http: Http,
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
        let http = Http::for_url(url.origin()).map_err(|cause| unreachable(&url, cause))?;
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
        let request = Request::builder()
            .method(method)
            .uri(format!("{}/v1/boxes/{target}", self.url))
            .header(header::CONTENT_TYPE, "application/json")
            .body(body)
            .map_err(|error| unreachable(&self.url, NoReply::of(&error)))?;
        match self.http.exchange(request, wait + TIMEOUT, MAX_REPLY_BYTES).await {
            Ok((status, body)) if status.is_success() => Ok(body),
            Ok((StatusCode::NOT_FOUND, _)) => {
                Err(self.bad_reply("has no mailbox there (404); check its URL".into()))
            }
            Ok((StatusCode::SERVICE_UNAVAILABLE, _)) => {
                Err(self.bad_reply("is full or down (503)".into()))
            }
            Ok((status, _)) => Err(self.bad_reply(format!("answered {status}"))),
            Err(cause) => Err(unreachable(&self.url, cause)),
        }
    }

    fn bad_reply(&self, fault: String) -> Error {
        Error::BadReply { url: self.url.to_string(), fault }
    }
}

fn unreachable(url: &Url, NoReply(cause): NoReply) -> Error {
    Error::Unreachable { url: url.to_string(), cause }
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
