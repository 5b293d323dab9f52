//! A push service on loopback, which checks each push as a real one would.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

use approvald_harness::{Phone, eventually};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use ring::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use serde_json::{Value, json};

/// Stands in for the browser's own subscription, which needs its vendor's service.
const SUBSCRIPTIONS: &str = r#"
    const current = () => localStorage.endpoint ? {
        endpoint: localStorage.endpoint,
        options: { applicationServerKey: new Uint8Array(JSON.parse(localStorage.key)).buffer },
        unsubscribe: async () => delete localStorage.endpoint,
    } : null;
    PushManager.prototype.getSubscription = async () => current();
    PushManager.prototype.subscribe = async ({ applicationServerKey }) => {
        localStorage.endpoint = `SERVICE/${crypto.randomUUID()}`;
        localStorage.key = JSON.stringify([...applicationServerKey]);
        return current();
    };
"#;

pub struct PushService {
    pub url: String,
    listener: TcpListener,
}

/// What a phone has subscribed with.
pub struct Subscription {
    endpoint: String,
    key: Vec<u8>,
}

impl PushService {
    /// Starts the service, and makes it that of `phone`.
    pub fn start(phone: &mut Phone) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let source = format!("{{ {} }}", SUBSCRIPTIONS.replace("SERVICE", &url));
        phone.browser.call("Page.addScriptToEvaluateOnNewDocument", json!({"source": source}));
        phone.browser.call("Browser.grantPermissions", json!({"permissions": ["notifications"]}));
        phone.browser.call("ServiceWorker.enable", json!({}));
        Self { url, listener }
    }

    /// Turns notifications on, as the person does.
    pub fn subscribe(phone: &mut Phone) -> Subscription {
        let old = phone.browser.eval("localStorage.endpoint");
        phone.tap("Turn on notifications");
        let endpoint =
            phone.until(&format!("localStorage.endpoint != {old} && localStorage.endpoint"));
        let key = serde_json::from_value(phone.browser.eval("JSON.parse(localStorage.key)"));
        Subscription { endpoint: endpoint.as_str().unwrap().into(), key: key.unwrap() }
    }

    /// Whether a push has come that was not taken.
    pub fn has_push(&self) -> bool {
        self.listener.accept().is_ok()
    }

    /// Waits for a push to `subscription`, checks it and answers `status`. Returns its time to live.
    #[track_caller]
    pub fn take(&self, subscription: &Subscription, status: u16) -> u64 {
        let (mut stream, _) = eventually("a push", || self.listener.accept().ok());
        stream.set_nonblocking(false).unwrap();
        let mut lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let path = subscription.endpoint.strip_prefix(&self.url).unwrap();
        assert_eq!(lines.next().unwrap(), format!("POST {path} HTTP/1.1"));
        let headers: HashMap<_, _> = lines
            .map_while(|line| {
                line.split_once(": ").map(|(name, value)| (name.to_owned(), value.to_owned()))
            })
            .collect();
        assert_eq!((&*headers["content-length"], &*headers["urgency"]), ("0", "high"));

        let vapid = headers["authorization"].strip_prefix("vapid t=").unwrap();
        let (token, key) = vapid.split_once(", k=").unwrap();
        assert_eq!(BASE64.decode(key).unwrap(), subscription.key);
        let (signed, signature) = token.rsplit_once('.').unwrap();
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, &subscription.key);
        key.verify(signed.as_bytes(), &BASE64.decode(signature).unwrap()).unwrap();
        let part = |text| serde_json::from_slice::<Value>(&BASE64.decode(text).unwrap()).unwrap();
        let (header, claims) = signed.split_once('.').unwrap();
        assert_eq!(
            (&part(header)["alg"], &part(claims)["aud"]),
            (&json!("ES256"), &json!(self.url))
        );
        let lifetime =
            part(claims)["exp"].as_i64().unwrap() - approvald_base::clock::now_millis() / 1000;
        assert!((1..=86_400).contains(&lifetime) && part(claims)["sub"].is_string());

        write!(stream, "HTTP/1.1 {status} Mock\r\ncontent-length: 0\r\n\r\n").unwrap();
        headers["ttl"].parse().unwrap()
    }

    /// Hands a push to the page's worker, and returns the title of its notification.
    pub fn deliver(phone: &mut Phone) -> Value {
        let registration =
            phone.browser.event("ServiceWorker.workerRegistrationUpdated", |update| {
                update["registrations"].get(0).map(|it| it["registrationId"].clone())
            });
        let origin = phone.browser.eval("location.origin");
        let push = json!({"origin": origin, "registrationId": registration, "data": ""});
        phone.browser.call("ServiceWorker.deliverPushMessage", push);
        phone.until("navigator.serviceWorker.ready.then(it => it.getNotifications()).then(all => all[0]?.title)")
    }
}
