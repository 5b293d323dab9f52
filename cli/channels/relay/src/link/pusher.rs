//! Sends one phone its pushes, and keeps its subscription on disk.

use std::{
    fs,
    future::pending,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use approvald_base::{file::write_atomically, text::escape};
use approvald_phone::push::{Endpoint, Sender};
use approvald_sdk::proto::{Device, Phone};
use futures_util::{FutureExt, future::BoxFuture};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Error,
    protocol::{Url, encoding::hash, now},
    web::{Http, NoReply, TIMEOUT},
};

const DIRECTORY: &str = "push";
const MAX_REPLY_BYTES: usize = 64 << 10;
const EXPIRED: &str = "the push service has ended this phone's subscription";

/// What is kept for one phone.
#[derive(Serialize, Deserialize)]
struct Subscription {
    /// The private key that signs its pushes.
    key: Vec<u8>,
    /// Empty: notifications are off.
    endpoint: String,
    /// The time on the phone's report that named it, so that an older report changes nothing.
    reported_at: i64,
    /// The service says that it no longer exists.
    has_expired: bool,
}

pub struct Pusher {
    phone: Phone,
    path: PathBuf,
    subscription: Subscription,
    sender: Sender,
    sending: Option<BoxFuture<'static, Result<StatusCode, NoReply>>>,
    /// Why the last push failed.
    failure: Option<String>,
}

impl Pusher {
    /// Reads the subscription of `device` from under `directory`. One that is missing or damaged
    /// gets a new key, for which the page then offers to subscribe.
    pub fn open(directory: &Path, device: &Device, phone: Phone) -> Result<Self, Error> {
        let path = directory.join(DIRECTORY).join(hash(&device.signing_key));
        let stored = match fs::read(&path) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                return Err(Error::File { path, cause });
            }
            read => serde_json::from_slice::<Subscription>(&read.unwrap_or_default()).ok(),
        };
        let subscription = match stored.filter(|stored| Sender::from_pkcs8(&stored.key).is_ok()) {
            Some(stored) => stored,
            None => {
                let key = Sender::generate()?;
                Subscription { key, endpoint: String::new(), reported_at: 0, has_expired: false }
            }
        };
        let sender = Sender::from_pkcs8(&subscription.key)?;
        Ok(Self { phone, path, subscription, sender, sending: None, failure: None })
    }

    /// Deletes what is kept under `directory` for any phone that is not among `devices`.
    pub fn sweep(directory: &Path, devices: &[Device]) {
        let paired: Vec<_> = devices.iter().map(|device| hash(&device.signing_key)).collect();
        for file in fs::read_dir(directory.join(DIRECTORY)).into_iter().flatten().flatten() {
            if !paired.iter().any(|name| file.file_name() == name.as_str()) {
                // One that stays is never read again.
                let _ = fs::remove_file(file.path());
            }
        }
    }

    /// The key that the page subscribes with.
    pub fn public_key(&self) -> String {
        self.sender.public_key()
    }

    /// Why pushes do not arrive, if that is known.
    pub fn problem(&self) -> Option<String> {
        if self.subscription.endpoint.is_empty() {
            None
        } else if self.subscription.has_expired {
            Some(EXPIRED.into())
        } else {
            let refusal = self.endpoint().err().map(|error| escape(&error.to_string()).into());
            refusal.or_else(|| self.failure.clone())
        }
    }

    /// Takes in the endpoint on a report that the phone wrote at `reported_at`.
    pub fn subscribe(&mut self, endpoint: &str, reported_at: i64) {
        let subscription = &mut self.subscription;
        if endpoint != subscription.endpoint && reported_at > subscription.reported_at {
            subscription.endpoint = endpoint.into();
            subscription.reported_at = reported_at;
            subscription.has_expired = false;
            self.failure = None;
            self.save();
        }
    }

    /// Whether a push could be started now.
    pub fn is_ready(&self) -> bool {
        self.sending.is_none() && !self.subscription.has_expired && self.endpoint().is_ok()
    }

    /// Starts a push that the service keeps for `seconds`. [`sent`](Self::sent) carries it through.
    pub fn start(&mut self, seconds: u64) {
        let prepared = self.endpoint().and_then(|endpoint| {
            let request = self.sender.request(&endpoint, &self.contact(), seconds, now())?;
            Ok((endpoint, request))
        });
        let sending = async move {
            let (endpoint, request) = prepared.map_err(|error| NoReply::of(&error))?;
            let client = Http::for_url(endpoint.origin())?;
            Ok(client.exchange(request, TIMEOUT, MAX_REPLY_BYTES).await?.0)
        };
        self.sending = Some(sending.boxed());
    }

    /// Waits for the push to end, and returns whether to try it again. Safe to cancel.
    pub async fn sent(&mut self) -> bool {
        let Some(sending) = &mut self.sending else { return pending().await };
        let result = sending.await;
        self.sending = None;
        self.failure = match &result {
            Ok(status) if status.is_success() => None,
            Ok(status) => Some(format!("the push service answered {status}")),
            Err(cause) => Some(format!("the push service is unreachable: {cause}")),
        };
        match result {
            Ok(StatusCode::NOT_FOUND | StatusCode::GONE) => {
                self.subscription.has_expired = true;
                self.save();
                false
            }
            Ok(status) => status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
            Err(_) => true,
        }
    }

    fn endpoint(&self) -> Result<Endpoint, approvald_phone::push::Error> {
        let own_service = self.phone.push_service.parse::<Url>().ok();
        Endpoint::parse(&self.subscription.endpoint, own_service.as_ref().map(Url::origin))
    }

    /// What names the sender to a push service, which takes only `https:` and `mailto:`.
    fn contact(&self) -> String {
        match self.phone.page.parse::<Url>() {
            Ok(page) if page.is_https() => page.origin().into(),
            _ => "mailto:approvald@localhost".into(),
        }
    }

    fn save(&mut self) {
        let json = json!(self.subscription).to_string();
        if let Err(cause) = write_atomically(&self.path, json.as_bytes()) {
            self.failure = Some(Error::File { path: self.path.clone(), cause }.to_string());
        }
    }
}
