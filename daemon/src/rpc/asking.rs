//! The `Asking` service.

use approvald_proto::{
    self as pb, Channel, CheckRequest, Done, Event, JobQuery, Jobs, Judgement, OwnAnswer, Progress,
    Reach, Receipt, Redeemed, Redemption, RunEnd, RunReport, RunUpdate, asking_server::Asking,
};
use tonic::{Request, Response, Status};

use super::{Returned, Service, Stream, peer, progress};
use crate::{queue::Authority, resolution::Resolution, wire};

#[tonic::async_trait]
impl Asking for Service {
    async fn check(&self, request: Request<CheckRequest>) -> Returned<Judgement> {
        let peer = peer(&request)?;
        let mode = wire::to_mode(request.get_ref().mode());
        let Some(request) = request.into_inner().request else {
            return Err(Status::invalid_argument("there is no request to check"));
        };
        Ok(Response::new(self.0.pipeline.check(peer, request, mode).await?))
    }

    type AskStream = Stream<Progress>;

    async fn ask(&self, request: Request<pb::Request>) -> Returned<Stream<Progress>> {
        let services = self.0.clone();
        let peer = peer(&request)?;
        progress(|reply| async move {
            services.pipeline.decide(peer, request.into_inner(), &reply).await
        })
        .await
    }

    async fn answer_own(&self, request: Request<OwnAnswer>) -> Returned<Done> {
        let peer = peer(&request)?;
        let OwnAnswer { id, digest, allow } = request.into_inner();
        let answer = Resolution {
            channel: Channel::Here,
            by: peer.describe(),
            reach: if allow { Reach::Once } else { Reach::Unspecified },
            ..Resolution::default()
        };
        self.0.queue.answer(&id, &digest, Authority::Asker(peer.connection), answer).await?;
        Ok(Response::new(Done {}))
    }

    async fn report(&self, request: Request<Event>) -> Returned<Receipt> {
        let peer = peer(&request)?;
        Ok(Response::new(self.0.events.report(&peer, request.into_inner()).await?))
    }

    async fn redeem(&self, request: Request<Redemption>) -> Returned<Redeemed> {
        let peer = peer(&request)?;
        Ok(Response::new(self.0.supervision.redeem(&peer, request.into_inner()).await?))
    }

    async fn end_run(&self, request: Request<RunEnd>) -> Returned<RunReport> {
        let peer = peer(&request)?;
        Ok(Response::new(self.0.supervision.end(&peer, request.into_inner()).await?))
    }

    async fn update_run(&self, request: Request<RunUpdate>) -> Returned<Done> {
        self.0.supervision.update(&*peer(&request)?, request.get_ref())?;
        Ok(Response::new(Done {}))
    }

    async fn list_jobs(&self, request: Request<JobQuery>) -> Returned<Jobs> {
        Ok(Response::new(self.0.supervision.jobs(request.get_ref())?))
    }

    async fn stop_jobs(&self, request: Request<JobQuery>) -> Returned<Jobs> {
        Ok(Response::new(self.0.supervision.stop_jobs(request.get_ref()).await?))
    }
}
