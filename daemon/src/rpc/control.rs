//! The `Control` service.

use approvald_proto::{
    AuditEntry, AuditQuery, AuditReport, Budget, Change, Devices, Done, Entry, Grants,
    JournalQuery, Losses, Name, Progress, Sessions, Status, control_server::Control,
};
use tonic::{Request, Response};

use super::{Returned, Service, Stream, peer, progress, records};

#[tonic::async_trait]
impl Control for Service {
    async fn get_status(&self, _: Request<Done>) -> Returned<Status> {
        Ok(Response::new(self.0.overview.status().await?))
    }

    async fn stop(&self, request: Request<Done>) -> Returned<Done> {
        tracing::info!("{} asked the daemon to stop", peer(&request)?.describe());
        let lifecycle = self.0.lifecycle.clone();
        tokio::spawn(async move { lifecycle.stop().await });
        Ok(Response::new(Done {}))
    }

    type ProposeStream = Stream<Progress>;

    async fn propose(&self, request: Request<Change>) -> Returned<Stream<Progress>> {
        let services = self.0.clone();
        let peer = peer(&request)?;
        progress(|reply| async move {
            services.changes.propose(&peer, request.into_inner(), &reply).await
        })
        .await
    }

    async fn list_sessions(&self, _: Request<Done>) -> Returned<Sessions> {
        Ok(Response::new(Sessions { sessions: self.0.overview.sessions().await? }))
    }

    async fn list_grants(&self, _: Request<Done>) -> Returned<Grants> {
        Ok(Response::new(Grants { grants: self.0.grants.list().await? }))
    }

    async fn revoke_grant(&self, request: Request<Name>) -> Returned<Done> {
        self.0.grants.revoke(&request.get_ref().name).await?;
        Ok(Response::new(Done {}))
    }

    async fn get_budget(&self, request: Request<Name>) -> Returned<Budget> {
        let session = &request.get_ref().name;
        self.0.budgets.refresh(session).await?;
        Ok(Response::new(self.0.budgets.show(session)?))
    }

    async fn list_devices(&self, _: Request<Done>) -> Returned<Devices> {
        Ok(Response::new(Devices { devices: self.0.channels.devices() }))
    }

    async fn remove_device(&self, request: Request<Name>) -> Returned<Done> {
        self.0.channels.unpair(&request.get_ref().name)?;
        Ok(Response::new(Done {}))
    }

    type ReadJournalStream = Stream<Entry>;

    async fn read_journal(&self, request: Request<JournalQuery>) -> Returned<Stream<Entry>> {
        Ok(Response::new(records::journal(self.0.store.clone(), request.into_inner())))
    }

    type ReadAuditStream = Stream<AuditEntry>;

    async fn read_audit(&self, request: Request<AuditQuery>) -> Returned<Stream<AuditEntry>> {
        Ok(Response::new(records::audit(self.0.store.clone(), request.into_inner())))
    }

    async fn verify_audit(&self, _: Request<Done>) -> Returned<AuditReport> {
        records::read(&self.0.store, |store| store.verify()).await.map(Response::new)
    }

    async fn list_losses(&self, _: Request<Done>) -> Returned<Losses> {
        Ok(Response::new(Losses { losses: self.0.store.losses() }))
    }
}
