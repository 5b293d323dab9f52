//! Checks that a passkey signed one allow of one card (WebAuthn, "Verifying an Authentication
//! Assertion").
//!
//! The challenge is not random, but a hash of what is allowed. The signature counter is not
//! checked, because passkeys that sync leave it at zero; a request's id makes each challenge unique.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ring::digest::{SHA256, digest};
use rustls_pki_types::SubjectPublicKeyInfoDer;
use serde::{Deserialize, Serialize};
use webpki::{
    RawPublicKeyEntity,
    ring::{ECDSA_P256_SHA256, ED25519, RSA_PKCS1_2048_8192_SHA256},
};

const USER_PRESENT: u8 = 0x01;
const USER_VERIFIED: u8 = 0x04;

/// What a browser returns when a passkey signs. Each member is in URL-safe base64.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assertion {
    /// The hash of the host name, the flags and the counter.
    pub authenticator_data: String,
    /// The browser's JSON, with the challenge and the origin.
    pub client_data: String,
    /// The signature over both.
    pub signature: String,
}

/// A passkey, as its pairing recorded it.
pub struct Passkey<'a> {
    /// Its SubjectPublicKeyInfo, in URL-safe base64.
    pub public_key: &'a str,
    /// The page's origin: scheme, host and port.
    pub origin: &'a str,
    /// The page's host, which WebAuthn calls the relying party's id.
    pub host: &'a str,
}

/// What an allow allows.
pub struct Allow<'a> {
    /// The request's id, which commits to the pairing, the card's digest and the card as shown.
    pub id: &'a str,
    /// The request's hash.
    pub request: &'a str,
    /// The name of the offer's reach.
    pub reach: &'a str,
}

/// Why an assertion allows nothing. The page shows these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each variant has its message")]
pub enum Rejection {
    #[error("no passkey signed it")]
    Missing,
    #[error("the passkey's signature is malformed")]
    Malformed,
    #[error("the passkey signed for another card or offer")]
    OtherAllow,
    #[error("the passkey signed on another site")]
    OtherSite,
    #[error("the passkey did not verify you by a fingerprint, a face or a PIN")]
    NotVerified,
    #[error("the signature is not that of the paired passkey")]
    WrongSignature,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientData {
    r#type: String,
    challenge: String,
    origin: String,
    #[serde(default)]
    cross_origin: bool,
}

impl Allow<'_> {
    /// The challenge that a passkey signs for this allow, in URL-safe base64.
    pub fn challenge(&self) -> String {
        let Self { id, request, reach } = self;
        let text = format!("approvald/passkey/v1\n{id}\n{request}\n{reach}");
        URL_SAFE_NO_PAD.encode(digest(&SHA256, text.as_bytes()))
    }
}

impl Passkey<'_> {
    /// Checks that this passkey signed `allow` on its own page, having verified the person.
    pub fn check(&self, assertion: &Assertion, allow: &Allow) -> Result<(), Rejection> {
        let authenticator_data = decode(&assertion.authenticator_data)?;
        let client_json = decode(&assertion.client_data)?;
        let client: ClientData =
            serde_json::from_slice(&client_json).map_err(|_| Rejection::Malformed)?;
        let Some((host_hash, [flags, _, _, _, _, ..])) = authenticator_data.split_at_checked(32)
        else {
            return Err(Rejection::Malformed);
        };

        if client.r#type != "webauthn.get" || client.challenge != allow.challenge() {
            return Err(Rejection::OtherAllow);
        }
        let is_own_host = host_hash == digest(&SHA256, self.host.as_bytes()).as_ref();
        if client.origin != self.origin || client.cross_origin || !is_own_host {
            return Err(Rejection::OtherSite);
        }
        // A browser that was told to require verification may still return a signature without it.
        if flags & USER_PRESENT == 0 || flags & USER_VERIFIED == 0 {
            return Err(Rejection::NotVerified);
        }
        let signed = [&authenticator_data, digest(&SHA256, &client_json).as_ref()].concat();
        self.check_signature(&signed, &decode(&assertion.signature)?)
    }

    fn check_signature(&self, signed: &[u8], signature: &[u8]) -> Result<(), Rejection> {
        let der = SubjectPublicKeyInfoDer::from(decode(self.public_key)?);
        let key = RawPublicKeyEntity::try_from(&der).map_err(|_| Rejection::WrongSignature)?;
        // The key names its own algorithm, so at most one of these applies.
        let holds = [ECDSA_P256_SHA256, ED25519, RSA_PKCS1_2048_8192_SHA256]
            .into_iter()
            .any(|algorithm| key.verify_signature(algorithm, signed, signature).is_ok());
        if holds { Ok(()) } else { Err(Rejection::WrongSignature) }
    }
}

/// Whether `public_key` has the form that [`Passkey::public_key`] needs.
pub fn is_public_key(public_key: &str) -> bool {
    decode(public_key)
        .is_ok_and(|der| RawPublicKeyEntity::try_from(&SubjectPublicKeyInfoDer::from(der)).is_ok())
}

fn decode(text: &str) -> Result<Vec<u8>, Rejection> {
    URL_SAFE_NO_PAD.decode(text).map_err(|_| Rejection::Malformed)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// One allow, signed by Node's `crypto` with a key of each algorithm.
    const ASSERTIONS: &str = include_str!("passkey/assertions.json");

    #[test]
    fn a_signature_of_each_algorithm_holds_under_its_own_key_alone() {
        let samples: [Value; 3] = serde_json::from_str(ASSERTIONS).unwrap();
        let allow = Allow { id: "id", request: "hash", reach: "once" };
        for key in &samples {
            let public_key = key["publicKey"].as_str().unwrap();
            let passkey =
                Passkey { public_key, origin: "https://box.example", host: "box.example" };
            for sample in &samples {
                let checked = passkey.check(&Assertion::deserialize(sample).unwrap(), &allow);
                let expected = if sample == key { Ok(()) } else { Err(Rejection::WrongSignature) };
                assert_eq!(checked, expected, "{} by {}", sample["algorithm"], key["algorithm"]);
            }
        }
    }
}
