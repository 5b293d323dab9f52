//! The gRPC services on their two sockets.

mod answering;
mod asking;
mod control;
mod layers;
mod records;
mod socket;

use std::{io, sync::Arc};

use approvald_proto::{
    DESCRIPTOR, Decision, MAX_REQUEST_BYTES, Progress, answering_server::AnsweringServer,
    asking_server::AskingServer, control_server::ControlServer, progress::Step,
};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::mpsc;
use tonic::{Request, Response, Status, service::Routes, transport::Server};
use tonic_health::ServingStatus;

use self::socket::Listener;
pub(crate) use self::socket::{Connection, Peer, activated_sockets, listen};
use crate::{Daemon, desk::Reply};

/// How many calls of one connection are worked on at once. Waiting cards do not count.
const CALLS_AT_ONCE: usize = 64;
const STREAMS: u32 = 20_000;

type Returned<T> = Result<Response<T>, Status>;
type Feed<T> = BoxStream<'static, Result<T, Status>>;

#[derive(Clone)]
struct Service(Arc<Daemon>);

/// Serves until a server fails.
pub(crate) async fn serve(
    daemon: &Arc<Daemon>,
    ask: Listener,
    answer: Listener,
    mut helpers: mpsc::UnboundedReceiver<Connection>,
) -> io::Result<()> {
    let service = Service(daemon.clone());
    // A little over the limit, so that most requests past it get our own message.
    let asking = Routes::new(
        AskingServer::new(service.clone()).max_decoding_message_size(MAX_REQUEST_BYTES + 1024),
    );
    let answering =
        Routes::new(AnsweringServer::new(service.clone())).add_service(ControlServer::new(service));
    let helpers = stream::poll_fn(move |context| helpers.poll_recv(context));
    tokio::try_join!(
        serve_one(daemon, asking, &["approvald.v1.Asking"], socket::accept(ask).boxed()),
        serve_one(
            daemon,
            answering,
            &["approvald.v1.Answering", "approvald.v1.Control"],
            stream::select(socket::accept(answer), helpers).boxed()
        ),
    )
    .map(drop)
}

async fn serve_one(
    daemon: &Arc<Daemon>,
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
        .layer(layers::admission(daemon.clone()))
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

fn feed<T: Send + 'static>(mut items: mpsc::Receiver<Result<T, Status>>) -> Feed<T> {
    stream::poll_fn(move |context| items.poll_recv(context)).boxed()
}

/// Runs `work` as a task of its own, so that it is recorded even if the caller hangs up. The reply
/// starts with the first step, which lets a quick decision go out in one write.
async fn progress<F>(work: impl FnOnce(Arc<Reply>) -> F) -> Returned<Feed<Progress>>
where
    F: Future<Output = Result<Decision, Status>> + Send + 'static,
{
    let (steps, mut sent) = mpsc::channel(2);
    let reply = Arc::new(Reply(steps));
    let decided = Box::pin(work(reply.clone()));
    tokio::spawn(async move {
        let last = decided.await.map(|decision| Progress { step: Some(Step::Decision(decision)) });
        let _ = reply.0.send(last).await;
    });
    let first = sent
        .recv()
        .await
        .ok_or_else(|| Status::internal("approvald hit a bug; its log has more"))??;
    Ok(Response::new(stream::iter([Ok(first)]).chain(feed(sent)).boxed()))
}
