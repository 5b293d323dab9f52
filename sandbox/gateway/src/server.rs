//! Takes the sandbox's connections, and finds out where each one goes and what it speaks.

use std::{
    collections::HashMap,
    convert::Infallible,
    io::{self, Cursor},
    net::TcpListener,
    sync::{Arc, Mutex, PoisonError},
    thread,
    time::Duration,
};

use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use hyper::{body::Incoming, server::conn::http1, service::service_fn, upgrade::OnUpgrade};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use rustls::{AlertDescription, ServerConfig};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    net::TcpStream,
    sync::{Semaphore, oneshot},
};
use tokio_rustls::TlsAcceptor;

use crate::{
    authority::Authority,
    exchange::{self, Refusal},
    gatekeeper::{Ask, Gatekeeper, Problem},
    host::{Endpoint, Host, Origin},
    known,
    network::Network,
    registry::Credential,
    settings::Settings,
    upstream::{Body, BoxError, Dialler, Upstream},
};

/// The user's name, where a proxy has a password.
pub const PROXY_USER: &str = "sandbox";

/// Further connections wait. Each takes two descriptors, of the 1,024 that a process usually has.
const MAX_CONNECTIONS: usize = 400;
/// The most hosts whose certificates are kept.
const MAX_CERTIFICATES: usize = 256;
/// A client that is silent for this long waits for the server's greeting, and so speaks no HTTP.
const GREETING_WAIT: Duration = Duration::from_secs(2);
const TLS_HANDSHAKE: u8 = 0x16;
const HTTP_STARTS: &[&str] =
    &["DELETE ", "GET ", "HEAD ", "OPTIONS ", "PATCH ", "POST ", "PRI ", "PUT "];

/// The gateway of one command.
pub struct Gateway {
    authority: Authority,
    upstream: Upstream,
    servers: Mutex<HashMap<Host, Arc<ServerConfig>>>,
}

/// A way into the gateway.
pub enum Entrance {
    /// It takes requests as an HTTP proxy does.
    Proxy {
        /// Where its clients connect.
        listener: TcpListener,
        /// What they must give, as the user [`PROXY_USER`].
        password: Option<String>,
    },
    /// It stands in for one of [`Settings::loopback_registries`], for which no client asks a proxy.
    Registry(TcpListener, Endpoint),
}

/// What is expected at an entrance.
#[derive(Clone)]
enum Role {
    Proxy(Option<Credential>),
    Registry(Endpoint),
}

/// A gateway at work. Dropping this ends its connections.
pub struct Serving {
    _stop: oneshot::Sender<()>,
}

impl Gateway {
    /// A gateway whose clients trust `authority`.
    pub fn new(
        authority: Authority,
        settings: Arc<Settings>,
        keeper: Arc<dyn Gatekeeper>,
        network: Arc<dyn Network>,
    ) -> Self {
        let upstream = Upstream::new(Dialler { settings, keeper, network });
        Self { authority, upstream, servers: Mutex::default() }
    }

    /// Serves `entrances` on a thread of its own.
    pub fn serve(self: &Arc<Self>, entrances: Vec<Entrance>) -> io::Result<Serving> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        for entrance in entrances {
            let (listener, role) = match entrance {
                Entrance::Proxy { listener, password: None } => (listener, Role::Proxy(None)),
                Entrance::Proxy { listener, password: Some(password) } => {
                    let login = Credential::basic(PROXY_USER, &password);
                    (listener, Role::Proxy(Some(login.ok_or(io::ErrorKind::InvalidInput)?)))
                }
                Entrance::Registry(listener, endpoint) => (listener, Role::Registry(endpoint)),
            };
            listener.set_nonblocking(true)?;
            let _in_runtime = runtime.enter();
            let listener = tokio::net::TcpListener::from_std(listener)?;
            runtime.spawn(self.clone().accept(listener, role, places.clone()));
        }
        let (stop, stopped) = oneshot::channel();
        thread::Builder::new().name("gateway".into()).spawn(move || {
            let _ = runtime.block_on(stopped);
            // A question may still wait for its answer.
            runtime.shutdown_background();
        })?;
        Ok(Serving { _stop: stop })
    }

    async fn accept(
        self: Arc<Self>,
        listener: tokio::net::TcpListener,
        role: Role,
        places: Arc<Semaphore>,
    ) {
        loop {
            let Ok((client, _)) = listener.accept().await else {
                // There may be no descriptor left until another connection has ended.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let place = places.clone().acquire_owned().await;
            let (gateway, role) = (self.clone(), role.clone());
            // A connection that breaks is its client's to report.
            tokio::spawn(async move {
                let _place = place;
                client.set_nodelay(true)?;
                match role {
                    Role::Registry(endpoint) => gateway.serve_stream(client, endpoint).await,
                    Role::Proxy(login) => gateway.serve_proxy(client, login).await,
                }
            });
        }
    }

    /// Serves plain requests, until one is a `CONNECT`.
    async fn serve_proxy(
        self: Arc<Self>,
        client: TcpStream,
        login: Option<Credential>,
    ) -> Result<(), BoxError> {
        let connect = Mutex::new(None);
        let service = service_fn(|request: Request<Incoming>| async {
            let given = request.headers().get(header::PROXY_AUTHORIZATION);
            if login.as_ref().is_some_and(|login| given != Some(&login.0)) {
                return Ok(challenge());
            }
            let response = self.answer_as_proxy(request, &connect).await;
            Ok::<_, Infallible>(response.unwrap_or_else(Refusal::response))
        });
        http1::Builder::new()
            .serve_connection(TokioIo::new(client), service)
            .with_upgrades()
            .await?;
        match connect.into_inner().unwrap_or_else(PoisonError::into_inner) {
            Some((upgrade, endpoint)) => {
                self.serve_stream(TokioIo::new(upgrade.await?), endpoint).await
            }
            None => Ok(()),
        }
    }

    /// A `CONNECT` is accepted, and left in `connect`. Nothing is asked or dialled before the client
    /// has shown what it wants there.
    async fn answer_as_proxy(
        &self,
        request: Request<Incoming>,
        connect: &Mutex<Option<(OnUpgrade, Endpoint)>>,
    ) -> Result<Response<Body>, Refusal> {
        let invalid = || Refusal::new(StatusCode::BAD_REQUEST, "The request names no valid host.");
        if request.method() != Method::CONNECT {
            let origin = Origin::of(request.uri()).map_err(|_| invalid())?;
            return Ok(exchange::answer(&self.upstream, origin, request).await);
        }
        let endpoint = request.uri().authority().and_then(|it| Endpoint::parse(it, None).ok());
        let accepted = (hyper::upgrade::on(request), endpoint.ok_or_else(invalid)?);
        *connect.lock().unwrap_or_else(PoisonError::into_inner) = Some(accepted);
        Ok(Response::new(exchange::full("")))
    }

    /// Serves a client that takes its stream for a connection to `endpoint`.
    async fn serve_stream(
        self: Arc<Self>,
        client: impl Stream,
        endpoint: Endpoint,
    ) -> Result<(), BoxError> {
        let (mut reader, writer) = tokio::io::split(client);
        let mut start = Vec::with_capacity(16);
        // Browsers connect to the web's ports ahead of need.
        let wait = if matches!(endpoint.port, 80 | 443) { Duration::MAX } else { GREETING_WAIT };
        if let Ok(read) = tokio::time::timeout(wait, reader.read_buf(&mut start)).await
            && read? == 0
        {
            return Ok(());
        }
        let is_tls = start.first() == Some(&TLS_HANDSHAKE);
        let is_http = HTTP_STARTS.iter().any(|word| start.starts_with(word.as_bytes()));
        let client = tokio::io::join(Cursor::new(start).chain(reader), writer);

        if is_http {
            return self.serve_http(client, Origin { endpoint, uses_tls: false }).await;
        }
        let keeper = &self.upstream.dialler.keeper;
        let tunnel = Ask::Tunnel(endpoint.clone());
        let wants_tunnel = !is_tls || keeper.rejects_certificate(&endpoint);
        if wants_tunnel && exchange::permit(&self.upstream, &endpoint, tunnel).await.is_ok() {
            return self.tunnel(client, endpoint).await;
        }
        if !is_tls {
            return Ok(());
        }
        match TlsAcceptor::from(self.server_for(&endpoint.host)?).accept(client).await {
            Ok(client) => self.serve_http(client, Origin { endpoint, uses_tls: true }).await,
            Err(error) => {
                if is_rejection(&error) && !known::is_telemetry(&endpoint.host) {
                    keeper.report(Problem::CertificateRejected(endpoint));
                }
                Err(error.into())
            }
        }
    }

    async fn serve_http(
        self: Arc<Self>,
        client: impl Stream,
        origin: Origin,
    ) -> Result<(), BoxError> {
        let service = service_fn(move |request| {
            let (gateway, origin) = (self.clone(), origin.clone());
            async move {
                Ok::<_, Infallible>(exchange::answer(&gateway.upstream, origin, request).await)
            }
        });
        let server = auto::Builder::new(TokioExecutor::new());
        server.serve_connection_with_upgrades(TokioIo::new(client), service).await
    }

    async fn tunnel(&self, mut client: impl Stream, endpoint: Endpoint) -> Result<(), BoxError> {
        let origin = Origin { endpoint, uses_tls: true };
        let dialled = self.upstream.dialler.dial(&origin).await;
        let mut server = dialled.inspect_err(|error| {
            exchange::failure(&self.upstream, &origin.endpoint, error);
        })?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await?;
        Ok(())
    }

    fn server_for(&self, host: &Host) -> io::Result<Arc<ServerConfig>> {
        let mut servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(server) = servers.get(host) {
            return Ok(server.clone());
        }
        let server = self.authority.server_for(host)?;
        if servers.len() < MAX_CERTIFICATES {
            servers.insert(host.clone(), server.clone());
        }
        Ok(server)
    }
}

fn challenge() -> Response<Body> {
    let status = StatusCode::PROXY_AUTHENTICATION_REQUIRED;
    let mut response = Refusal::new(status, "This proxy is another command's.").response();
    let scheme = HeaderValue::from_static("Basic realm=\"approvald\"");
    response.headers_mut().insert(header::PROXY_AUTHENTICATE, scheme);
    response
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

/// Whether a handshake failed because the client needs the real server: it pins a certificate, has
/// roots of its own, or speaks another protocol over TLS.
fn is_rejection(error: &io::Error) -> bool {
    use AlertDescription::{BadCertificate, CertificateUnknown, UnknownCA};
    matches!(
        error.get_ref().and_then(|cause| cause.downcast_ref()),
        Some(
            rustls::Error::AlertReceived(BadCertificate | CertificateUnknown | UnknownCA)
                | rustls::Error::NoApplicationProtocol
                // Some clients send their alert in the clear, after the keys have changed.
                | rustls::Error::DecryptError
        )
    )
}
