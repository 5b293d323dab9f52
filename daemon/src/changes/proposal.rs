//! A change to approvald's own settings that has been checked, and whether it would loosen them.

use std::sync::Arc;

use approvald_policy::Mode;
use approvald_proto::{Device, Role};

use super::allowance::Allowance;
use crate::{channels::Channels, config::Config, sessions::Session, text::shown};

pub(super) enum Proposal {
    Mode(Mode),
    SessionMode { id: String, sessions: Vec<Arc<Session>>, mode: Mode },
    Sandbox { enabled: bool },
    Allow(Allowance),
    Passphrase { hash: String, has_desktop: bool },
    Pairing { device: Box<Device>, has_desktop: bool },
}

impl Proposal {
    /// The change, for the card and the journal.
    pub(super) fn describe(&self) -> String {
        match self {
            Self::Mode(mode) => format!("Set the mode to {mode} for all sessions"),
            Self::SessionMode { id, mode, .. } => {
                format!("Set the mode to {mode} for session {}", shown(id))
            }
            Self::Sandbox { enabled: true } => "Turn the sandbox on".into(),
            Self::Sandbox { enabled: false } => "Turn the sandbox off".into(),
            Self::Allow(allowance) => allowance.describe(),
            Self::Passphrase { .. } => "Set a new passphrase".into(),
            Self::Pairing { device, .. } => describe_pairing(device),
        }
    }

    /// How it would loosen the settings as they are now. `None`: it needs no card.
    pub(super) fn loosens(&self, config: &Config, channels: &Channels) -> Option<&'static str> {
        match self {
            Self::Mode(mode) => loosening(config.mode, *mode),
            Self::SessionMode { sessions, mode, .. } => {
                let modes =
                    sessions.iter().map(|session| config.mode_of(session.state.lock().mode));
                loosening(modes.min().unwrap_or(Mode::Recommend), *mode)
            }
            Self::Sandbox { enabled } if *enabled || !config.sandbox => None,
            Self::Sandbox { .. } if config.is_demoted && config.mode_is_overridden => {
                loosening(config.mode, Mode::Always)
            }
            Self::Sandbox { .. } => Some(
                "Tests, builds and scripts that are let through would run with your full rights.",
            ),
            Self::Allow(allowance) => Some(allowance.warning()),
            // Nobody could answer a card for the very first channel.
            Self::Passphrase { has_desktop: false, .. }
            | Self::Pairing { has_desktop: false, .. }
                if !channels.has_passphrase() && channels.approvers() == 0 =>
            {
                None
            }
            Self::Passphrase { .. } => Some(
                "Whoever knows it can allow any card. Allow this only if you have just typed it.",
            ),
            Self::Pairing { device, .. } if device.role() == Role::Approver => Some(
                "That device could allow any card on this machine. Compare the safety number on both.",
            ),
            Self::Pairing { .. } => Some(
                "That machine could put cards in this queue. Compare the safety number on both.",
            ),
        }
    }
}

fn describe_pairing(device: &Device) -> String {
    let mut text = format!("Pair with {} through {}", shown(&device.name), shown(&device.relay));
    if let Some(phone) = &device.phone {
        text += &format!("\nIts page is {}", shown(&phone.page));
        if !phone.push_service.is_empty() {
            text += &format!("\nPushes may go to {}", shown(&phone.push_service));
        }
    }
    format!("{text}\nSafety number {}", shown(&device.safety_number))
}

fn loosening(from: Mode, to: Mode) -> Option<&'static str> {
    match to {
        _ if to <= from => None,
        Mode::Always => {
            Some("Every command would run unconfined with no card, irrecoverable ones too.")
        }
        Mode::Trust => Some("What now asks would run with no card, except the irrecoverable."),
        _ => Some("More would run with no card than does now."),
    }
}
