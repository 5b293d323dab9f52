//! How a connection shows that it is the person's.

use std::time::Duration;

use approvald_proto::{AdmissionCode, Channel, proof};
use argon2::{
    Argon2, Params,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use tokio::{
    sync::{Mutex, Semaphore},
    time::{Instant, sleep_until},
};
use tonic::Status;

use super::Channels;
use crate::{off_thread, os::uptime_millis, rpc::Peer};

/// Above the size at which allocators keep freed memory, so that the daemon gives it back.
const HASH_MEMORY_KIB: u32 = 36 << 10;
const MAX_PASSPHRASE: usize = 1024;
const FIRST_DELAY: Duration = Duration::from_millis(250);
const MAX_DOUBLINGS: u32 = 5;
const CODE_LASTS_MILLIS: u64 = 60_000;

static HASHING: Semaphore = Semaphore::const_new(1);

/// How far a connection has got.
#[derive(Clone, Default)]
pub(crate) enum Admission {
    #[default]
    None,
    /// This code is on the desktop for it, until this time.
    CodeShown(String, u64),
    /// It gave the passphrase with this hash. A new passphrase ends the admission.
    Passphrase(String),
    /// It is this channel.
    Held(Channel),
}

/// Slows guessing down, over all connections: how many tries have failed, and when the next may start.
#[derive(Default)]
pub(super) struct Throttle(Mutex<(u32, Option<Instant>)>);

pub(crate) async fn hash_passphrase(passphrase: String) -> Result<String, Status> {
    if passphrase.trim().is_empty() || passphrase.len() > MAX_PASSPHRASE {
        return Err(Status::invalid_argument(
            "a passphrase is not blank, and has at most 1,024 bytes",
        ));
    }
    let _turn = HASHING.acquire().await;
    let hash = off_thread(move || {
        let hasher = Argon2::from(Params::new(HASH_MEMORY_KIB, 2, 1, None).ok()?);
        Some(hasher.hash_password(passphrase.as_bytes()).ok()?.to_string())
    });
    hash.await?.ok_or_else(|| Status::internal("the passphrase could not be hashed"))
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

    pub(crate) async fn admit(&self, peer: &Peer, proof: proof::Kind) -> Result<(), Status> {
        let hash = self.keyring.lock().passphrase().to_owned();
        if matches!(proof, proof::Kind::Passphrase(_)) && hash.is_empty() {
            return Err(Status::permission_denied(
                "no passphrase is set; `approvalctl passphrase` sets one",
            ));
        }
        let mut throttle = self.throttle.0.lock().await;
        if let Some(not_before) = throttle.1 {
            sleep_until(not_before).await;
        }
        // The try counts as wrong until it is proved right, so that hanging up saves no time.
        let not_before = Instant::now() + FIRST_DELAY * (1 << throttle.0.min(MAX_DOUBLINGS));
        *throttle = (throttle.0.saturating_add(1), Some(not_before));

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
                let right = matches!(shown, Admission::CodeShown(code, until) if code == typed && uptime_millis() < until);
                right
                    .then_some(Admission::Held(Channel::DesktopCode))
                    .ok_or("the code is wrong or has expired")
            }
        };
        match admitted {
            Ok(admission) => {
                (*throttle, *peer.admission.lock()) = ((0, None), admission);
                Ok(())
            }
            Err(cause) => {
                drop(throttle);
                tracing::warn!("{} was not admitted: {cause}", peer.describe());
                sleep_until(not_before).await;
                Err(Status::permission_denied(cause))
            }
        }
    }

    pub(crate) async fn show_code(&self, peer: &Peer) -> Result<(), Status> {
        let desktop = self.desktop().await;
        if !desktop.available {
            return Err(Status::failed_precondition(format!(
                "no code can be shown. {}",
                desktop.detail
            )));
        }
        let code = format!("{:06}", rand::random_range(0..1_000_000));
        *peer.admission.lock() =
            Admission::CodeShown(code.clone(), uptime_millis() + CODE_LASTS_MILLIS);
        self.admission_code.send_replace(AdmissionCode { code, requester: peer.describe() });
        Ok(())
    }
}
