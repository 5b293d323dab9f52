//! The `Asking` service.

use std::sync::Arc;

use approvald_proto::{
    self as pb, Channel, CheckRequest, Done, Event, Judgement, OwnAnswer, Progress, Reach, Receipt,
    asking_server::Asking,
};
use tonic::{Request, Response, Status};

use super::{Feed, Returned, Service, peer, progress};
use crate::{
    call::Call, decide::decide, ending::Ending, events, hooks, judge, off_thread, queue::Authority,
};

#[tonic::async_trait]
impl Asking for Service {
    async fn check(&self, request: Request<CheckRequest>) -> Returned<Judgement> {
        let (peer, mode) = (peer(&request)?, judge::mode_from_wire(request.get_ref().mode()));
        let request = request
            .into_inner()
            .request
            .ok_or_else(|| Status::invalid_argument("there is no request to check"))?;
        let call = Arc::new(Call::new(&self.0, peer, request)?);
        let advice = hooks::consult(&self.0, &call).await;
        let ruling = judge::rule(&self.0, &call, &advice.findings, mode).await?;
        let mut judgement = if call.is_small() {
            ruling.explained()
        } else {
            off_thread(move || ruling.explained()).await?
        };
        judgement.reasons.extend(
            advice
                .warnings
                .iter()
                .map(|warning| format!("A hook warns: {}", crate::card::shown(warning))),
        );
        Ok(Response::new(judgement))
    }

    type AskStream = Feed<Progress>;

    async fn ask(&self, request: Request<pb::Request>) -> Returned<Feed<Progress>> {
        let daemon = self.0.clone();
        let call = Arc::new(Call::new(&daemon, peer(&request)?, request.into_inner())?);
        progress(|reply| async move { decide(&daemon, call, &reply).await }).await
    }

    async fn answer_own(&self, request: Request<OwnAnswer>) -> Returned<Done> {
        let (peer, OwnAnswer { id, digest, allow }) = (peer(&request)?, request.into_inner());
        let reach = if allow { Reach::Once } else { Reach::Unspecified };
        let answer =
            Ending { channel: Channel::Here, by: peer.describe(), reach, ..Ending::default() };
        self.0.desk.answer(&id, &digest, Authority::Asker(peer.connection), answer).await?;
        Ok(Response::new(Done {}))
    }

    async fn report(&self, request: Request<Event>) -> Returned<Receipt> {
        let peer = peer(&request)?;
        events::report(&self.0, &peer, request.into_inner()).await.map(Response::new)
    }
}
