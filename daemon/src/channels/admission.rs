//! How a connection shows that it is the person's.

use std::time::Duration;

use approvald_base::clock::uptime_millis;
use approvald_proto::{AdmissionCode, Channel, proof};
use argon2::{
    Argon2, Params,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until},
};

use super::Channels;
use crate::{
    error::{Error, Result},
    peer::{Admission, Peer},
    workers::off_thread,
};

/// Above the size at which allocators keep freed memory, so that the daemon gives it back.
const HASH_MEMORY_KIB: u32 = 36 << 10;
const MAX_PASSPHRASE: usize = 1024;
const FIRST_DELAY: Duration = Duration::from_millis(250);
const MAX_DOUBLINGS: u32 = 5;
const CODE_LASTS_MILLIS: u64 = 60_000;

static HASHING: Semaphore = Semaphore::const_new(1);

/// Slows guessing down, over all connections.
#[derive(Default)]
pub(super) struct Throttle {
    failures: u32,
    next_try: Option<Instant>,
}

pub(crate) async fn hash_passphrase(passphrase: String) -> Result<String> {
    if passphrase.trim().is_empty() || passphrase.len() > MAX_PASSPHRASE {
        return Err(Error::invalid("a passphrase is not blank, and has at most 1,024 bytes"));
    }
    let _turn = HASHING.acquire().await;
    let hash = off_thread(move || {
        let hasher = Argon2::from(Params::new(HASH_MEMORY_KIB, 2, 1, None).ok()?);
        Some(hasher.hash_password(passphrase.as_bytes()).ok()?.to_string())
    });
    hash.await?.ok_or_else(|| Error::failed("the passphrase could not be hashed"))
}

impl Channels {
    /// The channel that `peer` is, if it is one.
    pub(crate) fn admission(&self, peer: &Peer) -> Option<Channel> {
        match &*peer.admission.lock() {
            Admission::Held(channel) => Some(*channel),
            Admission::Passphrase(hash) if hash == self.keyring.lock().passphrase() => {
                Some(Channel::Passphrase)
            }
            _ => None,
        }
    }

    pub(crate) async fn admit(&self, peer: &Peer, proof: proof::Kind) -> Result<()> {
        let hash = self.keyring.lock().passphrase().to_owned();
        if matches!(proof, proof::Kind::Passphrase(_)) && hash.is_empty() {
            return Err(Error::not_admitted(
                "no passphrase is set; `approvalctl passphrase` sets one",
            ));
        }
        let mut throttle = self.throttle.lock().await;
        if let Some(not_before) = throttle.next_try {
            sleep_until(not_before).await;
        }
        // The try counts as wrong until it is proved right, so that hanging up saves no time.
        let not_before = Instant::now() + FIRST_DELAY * (1 << throttle.failures.min(MAX_DOUBLINGS));
        throttle.failures = throttle.failures.saturating_add(1);
        throttle.next_try = Some(not_before);

        let admitted = match proof {
            proof::Kind::Passphrase(passphrase) => {
                let verify = move || {
                    let parsed = PasswordHash::new(&hash).ok()?;
                    Argon2::default()
                        .verify_password(passphrase.as_bytes(), &parsed)
                        .ok()
                        .map(|()| Admission::Passphrase(hash))
                };
                off_thread(verify).await?.ok_or("the passphrase is wrong")
            }
            proof::Kind::DesktopCode(typed) => {
                let typed: String = typed.chars().filter(char::is_ascii_digit).collect();
                let shown = std::mem::take(&mut *peer.admission.lock());
                self.admission_code.send_replace(AdmissionCode::default());
                match shown {
                    Admission::CodeShown(code, until)
                        if code == typed && uptime_millis() < until =>
                    {
                        Ok(Admission::Held(Channel::DesktopCode))
                    }
                    _ => Err("the code is wrong or has expired"),
                }
            }
        };
        match admitted {
            Ok(admission) => {
                *throttle = Throttle::default();
                *peer.admission.lock() = admission;
                Ok(())
            }
            Err(cause) => {
                drop(throttle);
                tracing::warn!("{} was not admitted: {cause}", peer.describe());
                sleep_until(not_before).await;
                Err(Error::not_admitted(cause))
            }
        }
    }

    pub(crate) async fn show_code(&self, peer: &Peer) -> Result<()> {
        let desktop = self.desktop().await;
        if !desktop.available {
            return Err(Error::Failed(format!("no code can be shown. {}", desktop.detail)));
        }
        let code = format!("{:06}", rand::random_range(0..1_000_000));
        *peer.admission.lock() =
            Admission::CodeShown(code.clone(), uptime_millis() + CODE_LASTS_MILLIS);
        self.admission_code.send_replace(AdmissionCode { code, requester: peer.describe() });
        Ok(())
    }
}
