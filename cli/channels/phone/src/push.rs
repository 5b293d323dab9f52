//! Web Push (RFC 8030), signed with the sender's own key (VAPID, RFC 8292).
//!
//! A push has no payload. The page's worker knows what it means, so a push service learns only
//! that this sender woke that phone.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use http::{Request, Uri, header};
use ring::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair},
};
use serde_json::json;

/// The push services of Chrome, Safari, Firefox and Edge. A leading dot stands for any subdomain.
const KNOWN_SERVICES: [&str; 4] =
    ["fcm.googleapis.com", ".push.apple.com", ".push.services.mozilla.com", ".notify.windows.com"];
/// Well below the 24 hours that services accept, so that a fast clock does no harm.
const TOKEN_SECS: i64 = 6 * 3600;
/// A push with the same topic replaces one that has not been delivered yet.
const TOPIC: &str = "cardwait";
const MAX_ENDPOINT_BYTES: usize = 4096;

/// Why no push can be sent.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The browser's subscription is not a URL.
    #[error("this browser's push address is malformed")]
    BadEndpoint,
    /// It names a host that is not known to be a push service.
    #[error("{0} is not a known push service; to use it, pair again with --push-service")]
    UnknownService(String),
    /// The sender's key cannot be made, read or used.
    #[error("the key that signs pushes is damaged")]
    BadKey,
}

/// A subscription's URL, at a push service that may be used.
pub struct Endpoint {
    uri: Uri,
    origin: String,
}

impl Endpoint {
    /// Accepts `url` at a well-known service, or at the origin `own_service`.
    pub fn parse(url: &str, own_service: Option<&str>) -> Result<Self, Error> {
        let uri: Uri = url.parse().map_err(|_| Error::BadEndpoint)?;
        let (Some(scheme), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(Error::BadEndpoint);
        };
        if url.len() > MAX_ENDPOINT_BYTES || authority.as_str().contains('@') {
            return Err(Error::BadEndpoint);
        }
        // The whole authority is matched, so a known host with another port is unknown.
        let authority = authority.as_str().to_ascii_lowercase();
        let is_known = KNOWN_SERVICES.iter().any(|service| {
            authority == *service || (service.starts_with('.') && authority.ends_with(service))
        });
        let origin = format!("{scheme}://{authority}");
        if (scheme == "https" && is_known) || own_service == Some(&origin) {
            Ok(Self { uri, origin })
        } else {
            Err(Error::UnknownService(origin))
        }
    }

    /// The service's scheme, host and port.
    pub fn origin(&self) -> &str {
        &self.origin
    }
}

/// The key with which this machine signs its pushes. A subscription is tied to it.
pub struct Sender(EcdsaKeyPair);

impl Sender {
    /// A new private key, as PKCS #8.
    pub fn generate() -> Result<Vec<u8>, Error> {
        let key =
            EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &SystemRandom::new());
        key.map(|key| key.as_ref().into()).map_err(|_| Error::BadKey)
    }

    /// Reads what [`generate`](Self::generate) made.
    pub fn from_pkcs8(key: &[u8]) -> Result<Self, Error> {
        EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, key, &SystemRandom::new())
            .map(Self)
            .map_err(|_| Error::BadKey)
    }

    /// The public key that a browser subscribes with, in URL-safe base64.
    pub fn public_key(&self) -> String {
        URL_SAFE_NO_PAD.encode(self.0.public_key())
    }

    /// A push that the service keeps for `seconds`. `contact` is a URL that names the sender, without
    /// which Apple refuses it. `now` is in Unix milliseconds.
    pub fn request(
        &self,
        endpoint: &Endpoint,
        contact: &str,
        seconds: u64,
        now: i64,
    ) -> Result<Request<String>, Error> {
        let claims =
            json!({"aud": endpoint.origin, "exp": now / 1000 + TOKEN_SECS, "sub": contact});
        let parts = [json!({"typ": "JWT", "alg": "ES256"}), claims];
        let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature =
            self.0.sign(&SystemRandom::new(), signed.as_bytes()).map_err(|_| Error::BadKey)?;
        let token = format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature));
        Request::post(&endpoint.uri)
            .header(header::AUTHORIZATION, format!("vapid t={token}, k={}", self.public_key()))
            .header(header::CONTENT_LENGTH, 0)
            .header("ttl", seconds)
            .header("urgency", "high")
            .header("topic", TOPIC)
            .body(String::new())
            .map_err(|_| Error::BadEndpoint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_browsers_own_push_services_are_known() {
        for url in [
            "https://fcm.googleapis.com/fcm/send/a:b",
            "https://web.push.apple.com/QabC",
            "https://updates.push.services.mozilla.com/wpush/v2/a",
            "https://wns2-par02p.NOTIFY.windows.com/w/?token=a%2b",
        ] {
            assert!(Endpoint::parse(url, None).is_ok(), "{url}");
        }
    }

    #[test]
    fn no_other_address_passes_for_a_push_service() {
        for url in [
            "http://fcm.googleapis.com/a",
            "https://fcm.googleapis.com:8443/a",
            "https://fcm.googleapis.com.example/a",
            "https://notfcm.googleapis.com/a",
            "https://fcm.googleapis.com@example/a",
            "https://example@web.push.apple.com/a",
            "https://example/web.push.apple.com",
            "https://example#.push.apple.com",
            "https://example?.push.apple.com",
            "https://notpush.apple.com/a",
            "http://127.0.0.1:9001/a",
            "/a",
            "",
        ] {
            assert!(Endpoint::parse(url, Some("http://127.0.0.1:9000")).is_err(), "{url}");
        }
    }

    #[test]
    fn a_service_of_ones_own_counts_only_if_it_was_named() {
        let url = "https://push.example/a";
        assert!(Endpoint::parse(url, Some("https://push.example")).is_ok());
        assert!(Endpoint::parse(url, None).is_err());
    }
}
