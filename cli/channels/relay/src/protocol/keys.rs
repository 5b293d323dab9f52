//! A machine's two key pairs.

use ring::{
    digest::{SHA512, digest},
    hkdf,
    signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey},
};
use x25519_dalek::{PublicKey, StaticSecret};
use zeroize::Zeroizing;

use super::encoding::{b64u, from_b64u};

const SEALING_PREFIX: &str = "hush_pk_";
const SIGNING_PREFIX: &str = "hush_spk_";

/// A machine's private keys, shared by all its pairings.
pub struct Keys {
    pub(super) sealing: StaticSecret,
    signing: Ed25519KeyPair,
    public: PublicKeys,
}

impl Keys {
    /// The keys for 64 secret bytes: the X25519 private key, then the Ed25519 seed.
    pub fn from_secret(secret: &[u8]) -> Option<Self> {
        let (sealing, seed) = secret.split_first_chunk::<32>()?;
        let sealing = StaticSecret::from(*sealing);
        let signing = Ed25519KeyPair::from_seed_unchecked(seed).ok()?;
        let public = PublicKeys {
            sealing: PublicKey::from(&sealing),
            signing: signing.public_key().as_ref().try_into().ok()?,
        };
        Some(Self { sealing, signing, public })
    }

    /// The halves that other machines are given.
    pub fn public(&self) -> &PublicKeys {
        &self.public
    }

    pub(super) fn sign(&self, text: &str) -> String {
        b64u(self.signing.sign(text.as_bytes()))
    }
}

/// A machine's public keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKeys {
    pub(super) sealing: PublicKey,
    signing: [u8; 32],
}

impl PublicKeys {
    /// Reads the text forms of the two keys.
    pub fn parse(sealing: &str, signing: &str) -> Option<Self> {
        Some(Self {
            sealing: from_b64u::<[u8; 32]>(sealing.strip_prefix(SEALING_PREFIX)?)?.into(),
            signing: from_b64u(signing.strip_prefix(SIGNING_PREFIX)?)?,
        })
    }

    /// The text form of the X25519 key.
    pub fn sealing_text(&self) -> String {
        format!("{SEALING_PREFIX}{}", b64u(self.sealing))
    }

    /// The text form of the Ed25519 key.
    pub fn signing_text(&self) -> String {
        format!("{SIGNING_PREFIX}{}", b64u(self.signing))
    }

    /// The sixty digits that two machines both show if nobody came between them.
    pub fn safety_number(&self, other: &Self) -> String {
        let (low, high) = (self.signing.min(other.signing), self.signing.max(other.signing));
        let hash = digest(&SHA512, &[&b"hush/safety-number/v1"[..], &low, &high].concat());
        let words = hash.as_ref().as_chunks::<4>().0.iter().take(12);
        let groups = words.map(|word| format!("{:05}", u32::from_be_bytes(*word) % 100_000));
        groups.collect::<Vec<_>>().join(" ")
    }

    pub(super) fn signed(&self, text: &str, signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&ED25519, self.signing).verify(text.as_bytes(), signature).is_ok()
    }
}

/// 32 bytes of HKDF-SHA256.
#[allow(clippy::expect_used, reason = "HKDF fails only for lengths other than this constant one")]
pub(super) fn derive(input: &[u8], salt: &[u8], info: &str) -> Zeroizing<[u8; 32]> {
    let mut key = Zeroizing::new([0; 32]);
    let extracted = hkdf::Salt::new(hkdf::HKDF_SHA256, salt).extract(input);
    let filled =
        extracted.expand(&[info.as_bytes()], hkdf::HKDF_SHA256).and_then(|out| out.fill(&mut *key));
    filled.expect("the key is as long as one SHA-256 block of output");
    key
}
