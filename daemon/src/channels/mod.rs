//! The channels by which the person can be reached, and which connections are theirs.

mod admission;
mod keyring;

use std::{
    io,
    path::PathBuf,
    time::{Duration, Instant},
};

use approvald_base::gates::{DEFAULT_PAGE_PORT, DEFAULT_RELAY_PORT};
use approvald_proto::{AdmissionCode, ChannelSettings, Device, Facility, Role};
use parking_lot::Mutex;
use tokio::{sync::watch, time::timeout};

pub(crate) use self::admission::hash_passphrase;
use self::{admission::Throttle, keyring::Keyring};
use crate::error::{Error, Result};

/// How long a card waits for a new notifier to say whether there is a desktop.
const NOTIFIER_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the first passphrase or pairing waits for the same.
const NOTIFIER_TIMEOUT_FOR_SETUP: Duration = Duration::from_secs(30);
/// A desktop can appear after the daemon starts. It is looked for again this often, and for so long.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(5);
const LOOK_FOR: Duration = Duration::from_millis(300);

/// The ways by which an answer could come.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Routes {
    pub(crate) desktop: bool,
    pub(crate) device: bool,
    pub(crate) passphrase: bool,
}

/// A route that can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Desktop,
    Device,
}

pub(crate) struct Channels {
    keyring: Mutex<Keyring>,
    throttle: tokio::sync::Mutex<Throttle>,
    /// `None` until the notifier has reported.
    desktop: watch::Sender<Option<Facility>>,
    looked: Mutex<Instant>,
    pub(crate) settings: watch::Sender<ChannelSettings>,
    pub(crate) admission_code: watch::Sender<AdmissionCode>,
}

impl Channels {
    pub(crate) fn open(path: PathBuf) -> io::Result<Self> {
        Ok(Self {
            keyring: Mutex::new(Keyring::open(path)?),
            throttle: Default::default(),
            desktop: watch::Sender::default(),
            looked: Mutex::new(Instant::now()),
            settings: watch::Sender::default(),
            admission_code: watch::Sender::default(),
        })
    }

    /// The ways by which a new card could be answered. A remote card is never sent on.
    pub(crate) async fn routes(&self, is_remote: bool, has_own_prompt: bool) -> Routes {
        let passphrase = self.has_passphrase();
        let device = !is_remote && self.approvers() > 0;
        let mut desktop = self.desktop.subscribe();
        let is_missing =
            desktop.borrow_and_update().as_ref().is_some_and(|desktop| !desktop.available);
        let look_again = is_missing && self.looked.lock().elapsed() > LOOK_AGAIN_AFTER;
        if look_again {
            *self.looked.lock() = Instant::now();
            // Any message makes the notifier look for a desktop again.
            self.settings.send_modify(|_| {});
        }
        if passphrase || device || has_own_prompt {
            // The card can wait without the desktop, and the notifier will say if it has none.
            return Routes { desktop: !is_missing, device, passphrase };
        }
        if look_again {
            let _ = timeout(LOOK_FOR, desktop.changed()).await;
        }
        Routes { desktop: self.desktop().await.available, device, passphrase }
    }

    /// The ways by which a card that needs a passkey could be answered. That includes a remote
    /// card, because a phone passes nothing on.
    pub(crate) fn passkey_routes(&self) -> Routes {
        let device = self.keyring.lock().devices().iter().any(|device| device.phone.is_some());
        Routes { device, ..Routes::default() }
    }

    /// Whether there is a desktop. A notifier that is slow to report is no proof that there is none.
    pub(crate) async fn may_have_desktop(&self) -> bool {
        let mut desktop = self.desktop.subscribe();
        let is_silent =
            timeout(NOTIFIER_TIMEOUT_FOR_SETUP, desktop.wait_for(Option::is_some)).await.is_err();
        is_silent || self.routes(false, false).await.desktop
    }

    /// `routes`, less those that are known to have closed since.
    pub(crate) fn still_open(&self, routes: Routes) -> Routes {
        let desktop = self.desktop.borrow().as_ref().is_none_or(|desktop| desktop.available);
        Routes {
            desktop: routes.desktop && desktop,
            device: routes.device && self.approvers() > 0,
            ..routes
        }
    }

    /// What the notifier says of the desktop.
    pub(crate) async fn desktop(&self) -> Facility {
        let mut desktop = self.desktop.subscribe();
        let said = timeout(NOTIFIER_TIMEOUT, desktop.wait_for(Option::is_some))
            .await
            .ok()
            .and_then(|said| said.ok()?.clone());
        said.unwrap_or_else(|| Facility {
            available: false,
            detail: "The notifier has not started.".into(),
        })
    }

    pub(crate) fn set_desktop(&self, desktop: Facility) {
        self.desktop.send_replace(Some(desktop));
    }

    pub(crate) fn set_remind_secs(&self, seconds: u32) {
        self.settings.send_if_modified(|settings| {
            std::mem::replace(&mut settings.remind_secs, seconds) != seconds
        });
    }

    pub(crate) fn has_passphrase(&self) -> bool {
        !self.keyring.lock().passphrase().is_empty()
    }

    pub(crate) fn set_passphrase(&self, hash: String) -> Result<()> {
        self.keyring.lock().change(|keys| keys.passphrase = hash)
    }

    pub(crate) fn devices(&self) -> Vec<Device> {
        self.keyring.lock().devices().to_vec()
    }

    /// The loopback ports that are approvald's own. Whoever serves a phone's page can answer for it.
    pub(crate) fn own_ports(&self) -> Vec<u16> {
        let keyring = self.keyring.lock();
        let pages = keyring.devices().iter().filter_map(|device| device.phone.as_ref());
        let pages = pages.filter_map(|phone| u16::try_from(phone.port).ok());
        [DEFAULT_RELAY_PORT, DEFAULT_PAGE_PORT].into_iter().chain(pages).collect()
    }

    pub(crate) fn approvers(&self) -> usize {
        self.keyring
            .lock()
            .devices()
            .iter()
            .filter(|device| device.role() == Role::Approver)
            .count()
    }

    pub(crate) fn approver(&self, name: &str) -> Option<Device> {
        let is_wanted = |device: &&Device| device.role() == Role::Approver && device.name == name;
        self.keyring.lock().devices().iter().find(is_wanted).cloned()
    }

    /// A new pairing replaces one of the same role that has its key or its name.
    pub(crate) fn pair(&self, new: Device) -> Result<()> {
        self.change_devices(|devices| {
            devices.retain(|old| {
                old.role != new.role || (old.signing_key != new.signing_key && old.name != new.name)
            });
            devices.push(new);
        })
    }

    pub(crate) fn unpair(&self, name: &str) -> Result<()> {
        if !self.devices().iter().any(|device| device.name == name) {
            return Err(Error::not_found(
                "no paired device has this name; `approvalctl devices` lists them",
            ));
        }
        self.change_devices(|devices| devices.retain(|device| device.name != name))
    }

    fn change_devices(&self, change: impl FnOnce(&mut Vec<Device>)) -> Result<()> {
        self.keyring.lock().change(|keys| change(&mut keys.devices))?;
        self.settings.send_modify(|settings| settings.devices_version += 1);
        Ok(())
    }
}
