//! Serves the page and a mailbox on each port that a phone was paired through.

use std::{collections::HashMap, convert::Infallible, time::Duration};

use approvald_sdk::proto::Device;
use tokio::{task::JoinSet, time::Instant};

use crate::site;

/// How long a port may be taken before that counts as a fault. `pair` holds it until it exits.
const HANDOVER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Sites(HashMap<u16, Site>);

enum Site {
    /// Dropping the task ends the server.
    Serving {
        _task: JoinSet<Infallible>,
    },
    Blocked {
        since: Instant,
        cause: String,
    },
}

impl Sites {
    /// Serves the ports of these devices, and no others.
    pub fn serve(&mut self, devices: &[Device]) {
        let ports: Vec<_> = devices.iter().filter_map(port).collect();
        self.0.retain(|port, _| ports.contains(port));
        for port in ports {
            let unbound = || Site::Blocked { since: Instant::now(), cause: String::new() };
            self.0.entry(port).or_insert_with(unbound);
        }
        self.bind_again();
    }

    /// Whether a port still has to be bound.
    pub fn is_blocked(&self) -> bool {
        self.0.values().any(|site| matches!(site, Site::Blocked { .. }))
    }

    /// Tries each port that was taken.
    pub fn bind_again(&mut self) {
        for (port, site) in &mut self.0 {
            let Site::Blocked { cause, .. } = site else { continue };
            match site::bind(*port) {
                Ok(server) => {
                    let mut task = JoinSet::new();
                    task.spawn(server.run());
                    *site = Site::Serving { _task: task };
                }
                Err(error) => *cause = error.to_string(),
            }
        }
    }

    /// Why `device` cannot reach this machine, if its mailbox is here and cannot be served.
    pub fn fault(&self, device: &Device) -> Option<String> {
        let port = port(device).filter(|port| device.relay == site::own_relay(*port))?;
        match self.0.get(&port)? {
            Site::Blocked { since, cause } if since.elapsed() > HANDOVER => {
                Some(format!("`{}` cannot be asked: {cause}", device.name))
            }
            _ => None,
        }
    }
}

fn port(device: &Device) -> Option<u16> {
    u16::try_from(device.phone.as_ref()?.port).ok().filter(|port| *port != 0)
}
