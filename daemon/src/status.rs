//! What the daemon says about itself and its sessions.

use std::sync::Arc;

use approvald_proto::{SessionInfo, Status};
use approvald_store::Store;

use crate::{
    budgets::Budgets,
    channels::Channels,
    config::{Config, Settings},
    confinement::Confinement,
    error::Result,
    queue::Queue,
    sessions::{Session, Sessions},
    text::shown,
    wire,
};

pub(crate) struct Overview {
    pub(crate) started_at: i64,
    pub(crate) settings: Arc<Settings>,
    pub(crate) store: Arc<Store>,
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) channels: Arc<Channels>,
    pub(crate) confinement: Arc<Confinement>,
    pub(crate) queue: Arc<Queue>,
    pub(crate) budgets: Arc<Budgets>,
}

impl Overview {
    pub(crate) async fn status(&self) -> Result<Status> {
        let config = self.settings.refresh().await?;
        self.confinement.probed(&config).await;
        let desktop = self.channels.desktop().await;
        Ok(Status {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            started_at: self.started_at,
            mode: wire::mode(config.mode),
            config_path: shown(&self.settings.path().to_string_lossy()),
            waiting: self.queue.len() as u32,
            sandbox: Some(self.confinement.status(&config)),
            desktop: Some(desktop),
            passphrase: self.channels.has_passphrase(),
            devices: self.channels.approvers() as u32,
            problems: self.problems(&config).iter().map(|problem| shown(problem)).collect(),
        })
    }

    fn problems(&self, config: &Config) -> Vec<String> {
        let mut problems = Vec::new();
        if let Some(fault) = &config.fault {
            problems.push(format!("nothing runs until the settings are fixed: {fault}"));
        }
        if config.is_demoted {
            problems
                .push("mode always acts as auto, because the config turns the sandbox on".into());
        }
        if config.approval.verify.is_set() && !self.channels.passkey_routes().device {
            let problem = "what `verify` covers is refused until `approvalctl pair --phone` is run";
            problems.push(problem.into());
        }
        problems.extend(self.store.problems());
        problems
    }

    /// The live sessions, most recently active first.
    pub(crate) async fn sessions(&self) -> Result<Vec<SessionInfo>> {
        let config = self.settings.refresh().await?;
        Ok(self.sessions.list().iter().map(|session| self.describe(session, &config)).collect())
    }

    fn describe(&self, session: &Session, config: &Config) -> SessionInfo {
        let project = shown(&session.project());
        let waiting = self.queue.waiting_in(&session.key) as u32;
        let budget = self.budgets.show(&session.key.id).ok();
        let state = session.state.lock();
        SessionInfo {
            id: shown(&session.key.id),
            agent: shown(&state.agent),
            project,
            owner_pid: session.key.owner.pid,
            mode: wire::mode(config.mode_of(state.mode)),
            active_at: state.active_at,
            waiting,
            budget,
        }
    }
}
