//! The gRPC services on their two sockets. No other module knows tonic.

mod answering;
mod asking;
mod connection;
mod control;
mod layers;
mod records;
mod socket;

use std::{future::ready, io, sync::Arc};

use approvald_proto::{
    DESCRIPTOR, Decision, MAX_REQUEST_BYTES, Progress, answering_server::AnsweringServer,
    asking_server::AskingServer, control_server::ControlServer,
};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::mpsc;
use tonic::{Code, Request, Response, Status, service::Routes, transport::Server};
use tonic_health::ServingStatus;

use self::connection::Connection;
pub(crate) use self::socket::{Socket, activated_sockets};
use crate::{
    channels::Channels, error::Error, helpers::HelperConnection, peer::Peer, reply::Reply,
    services::Services,
};

/// How many calls of one connection are worked on at once. Waiting cards do not count.
const CALLS_AT_ONCE: usize = 64;
const STREAMS: u32 = 20_000;

type Returned<T> = Result<Response<T>, Status>;
type Stream<T> = BoxStream<'static, Result<T, Status>>;

#[derive(Clone)]
struct Service(Arc<Services>);

/// Serves until a server fails.
pub(crate) async fn serve(
    services: &Arc<Services>,
    ask: Socket,
    answer: Socket,
    mut helpers: mpsc::UnboundedReceiver<HelperConnection>,
) -> io::Result<()> {
    let service = Service(services.clone());
    // A little over the limit, so that most requests past it get our own message.
    let asking = Routes::new(
        AskingServer::new(service.clone()).max_decoding_message_size(MAX_REQUEST_BYTES + 1024),
    );
    let answering =
        Routes::new(AnsweringServer::new(service.clone())).add_service(ControlServer::new(service));
    let helpers = stream::poll_fn(move |context| helpers.poll_recv(context))
        .filter_map(|helper| ready(Connection::of_helper(helper).ok()));
    let channels = &services.channels;
    tokio::try_join!(
        serve_one(channels, asking, &["approvald.v1.Asking"], ask.connections().boxed()),
        serve_one(
            channels,
            answering,
            &["approvald.v1.Answering", "approvald.v1.Control"],
            stream::select(answer.connections(), helpers).boxed()
        ),
    )
    .map(drop)
}

async fn serve_one(
    channels: &Arc<Channels>,
    routes: Routes,
    names: &[&str],
    connections: BoxStream<'static, Connection>,
) -> io::Result<()> {
    let (reporter, health) = tonic_health::server::health_reporter();
    for name in names {
        reporter.set_service_status(name, ServingStatus::Serving).await;
    }
    let reflection = || {
        let described = tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTOR)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET);
        names
            .iter()
            .chain(&["grpc.health.v1.Health"])
            .fold(described, |builder, name| builder.with_service_name(*name))
    };
    let routes = routes
        .add_service(health)
        .add_service(reflection().build_v1().map_err(io::Error::other)?)
        .add_service(reflection().build_v1alpha().map_err(io::Error::other)?);
    Server::builder()
        .concurrency_limit_per_connection(CALLS_AT_ONCE)
        .max_concurrent_streams(STREAMS)
        .http2_max_pending_accept_reset_streams(Some(STREAMS as usize))
        .layer(layers::trace())
        .layer(layers::admission(channels.clone()))
        .add_routes(routes)
        .serve_with_incoming(connections.map(Ok::<_, io::Error>))
        .await
        .map_err(io::Error::other)
}

fn peer<T>(request: &Request<T>) -> Result<Arc<Peer>, Status> {
    request
        .extensions()
        .get::<Arc<Peer>>()
        .cloned()
        .ok_or_else(|| Status::permission_denied("the caller is unknown"))
}

fn stream_of<T: Send + 'static>(mut items: mpsc::Receiver<Result<T, Status>>) -> Stream<T> {
    stream::poll_fn(move |context| items.poll_recv(context)).boxed()
}

/// Runs `work` as a task of its own, so that it is recorded even if the caller hangs up. The reply
/// starts with the first step, which lets a quick decision go out in one write.
async fn progress<F>(work: impl FnOnce(Arc<Reply>) -> F) -> Returned<Stream<Progress>>
where
    F: Future<Output = Result<Decision, Error>> + Send + 'static,
{
    let (reply, mut steps) = Reply::new();
    let reply = Arc::new(reply);
    let decided = Box::pin(work(reply.clone()));
    tokio::spawn(async move { reply.decided(decided.await).await });
    let first = steps.recv().await.ok_or(Error::Bug)??;
    let rest = stream::poll_fn(move |context| steps.poll_recv(context));
    Ok(Response::new(stream::iter([Ok(first)]).chain(rest).map(|step| Ok(step?)).boxed()))
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Invalid(_) => Code::InvalidArgument,
            Error::OverLimit(_) => Code::ResourceExhausted,
            Error::NotAdmitted(_) => Code::PermissionDenied,
            Error::NotFound(_) => Code::NotFound,
            Error::Failed(_) => Code::FailedPrecondition,
            Error::Cancelled => Code::Cancelled,
            Error::Bug => Code::Internal,
        };
        Self::new(code, error.to_string())
    }
}
