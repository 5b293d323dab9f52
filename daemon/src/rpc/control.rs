//! The `Control` service.

use approvald_proto::{
    self as pb, AuditEntry, AuditQuery, AuditReport, Budget, Change, Devices, Done, Entry, Grants,
    JournalQuery, Name, Progress, SessionInfo, Sessions, control_server::Control,
};
use tonic::{Request, Response, Status};

use super::{Feed, Returned, Service, peer, progress, records};
use crate::{budgets, card::shown, changes, confinement, grants, judge::wire_mode};

#[tonic::async_trait]
impl Control for Service {
    async fn get_status(&self, _: Request<Done>) -> Returned<pb::Status> {
        let daemon = &self.0;
        confinement::probed(daemon).await;
        let (desktop, config) = (daemon.channels.desktop().await, daemon.config());
        let fault = config
            .fault
            .iter()
            .map(|fault| format!("nothing runs until the settings are fixed: {fault}"));
        let set_aside = daemon.store.set_aside().into_iter();
        let set_aside = set_aside.map(|dir| {
            format!(
                "a damaged store was set aside in {}; remove it when you no longer need it",
                dir.display()
            )
        });
        let demoted = "mode always acts as auto, because the config turns the sandbox on";
        let waiting = daemon.desk.queue.lock().len() as u32;
        Ok(Response::new(pb::Status {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            started_at: daemon.started_at,
            mode: wire_mode(config.mode),
            config_path: shown(&daemon.home.config_file().to_string_lossy()),
            waiting,
            sandbox: Some(confinement::status(daemon, &config)),
            desktop: Some(desktop),
            passphrase: daemon.channels.has_passphrase(),
            devices: daemon.channels.approvers() as u32,
            problems: fault
                .chain(config.is_demoted.then(|| demoted.into()))
                .chain(set_aside)
                .map(|problem| shown(&problem))
                .collect(),
        }))
    }

    async fn stop(&self, request: Request<Done>) -> Returned<Done> {
        tracing::info!("{} asked the daemon to stop", peer(&request)?.describe());
        self.0.stop.notify_one();
        Ok(Response::new(Done {}))
    }

    type ProposeStream = Feed<Progress>;

    async fn propose(&self, request: Request<Change>) -> Returned<Feed<Progress>> {
        let (daemon, peer) = (self.0.clone(), peer(&request)?);
        progress(|reply| async move {
            changes::propose(&daemon, &peer, request.into_inner(), &reply).await
        })
        .await
    }

    async fn list_sessions(&self, _: Request<Done>) -> Returned<Sessions> {
        let (daemon, config) = (&self.0, self.0.config());
        let describe = |session: &std::sync::Arc<crate::sessions::Session>| {
            let (project, waiting) = (
                shown(&session.project()),
                daemon.desk.queue.lock().waiting_in(&session.key) as u32,
            );
            let budget = budgets::show(daemon, &session.key.id).ok();
            let state = session.state.lock();
            SessionInfo {
                id: shown(&session.key.id),
                agent: shown(&state.agent),
                project,
                owner_pid: session.key.owner.pid,
                mode: wire_mode(config.mode_of(state.mode)),
                active_at: state.active_at,
                waiting,
                budget,
            }
        };
        Ok(Response::new(Sessions {
            sessions: daemon.sessions.list().iter().map(describe).collect(),
        }))
    }

    async fn list_grants(&self, _: Request<Done>) -> Returned<Grants> {
        Ok(Response::new(Grants { grants: grants::list(&self.0)? }))
    }

    async fn revoke_grant(&self, request: Request<Name>) -> Returned<Done> {
        grants::revoke(&self.0, &request.get_ref().name).map(|()| Response::new(Done {}))
    }

    async fn get_budget(&self, request: Request<Name>) -> Returned<Budget> {
        budgets::refresh(&self.0, &request.get_ref().name).await?;
        budgets::show(&self.0, &request.get_ref().name).map(Response::new)
    }

    async fn list_devices(&self, _: Request<Done>) -> Returned<Devices> {
        Ok(Response::new(Devices { devices: self.0.channels.devices() }))
    }

    async fn remove_device(&self, request: Request<Name>) -> Returned<Done> {
        let name = &request.get_ref().name;
        if !self.0.channels.devices().iter().any(|device| device.name == *name) {
            return Err(Status::not_found(
                "no paired device has this name; `approvalctl devices` lists them",
            ));
        }
        self.0
            .channels
            .change_devices(|devices| devices.retain(|device| device.name != *name))
            .map_err(Status::failed_precondition)?;
        Ok(Response::new(Done {}))
    }

    type ReadJournalStream = Feed<Entry>;

    async fn read_journal(&self, request: Request<JournalQuery>) -> Returned<Feed<Entry>> {
        Ok(Response::new(records::journal(self.0.clone(), request.into_inner())))
    }

    type ReadAuditStream = Feed<AuditEntry>;

    async fn read_audit(&self, request: Request<AuditQuery>) -> Returned<Feed<AuditEntry>> {
        Ok(Response::new(records::audit(self.0.clone(), request.into_inner())))
    }

    async fn verify_audit(&self, _: Request<Done>) -> Returned<AuditReport> {
        records::read(&self.0, |store| store.verify()).await.map(Response::new)
    }
}
