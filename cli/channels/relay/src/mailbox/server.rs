//! The relay's HTTP server.

use std::{
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use approvald_phone::page;
use bytes::Bytes;
use futures_util::stream;
use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, StreamBody, combinators::BoxBody};
use hyper::{
    body::{Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::Notify,
    task::JoinSet,
    time::{interval, sleep, timeout},
};

use super::{
    MAX_POST_BYTES, MAX_WAIT,
    boxes::{Boxes, Full},
    is_box_id,
};
use crate::{
    Error,
    protocol::{MAX_MESSAGE_BYTES, NAME},
};

/// The port on which a relay usually listens.
pub const DEFAULT_PORT: u16 = approvald_base::gates::DEFAULT_RELAY_PORT;
/// The memory for messages, stored and on their way, unless another limit is given.
pub const DEFAULT_MEMORY_MIB: usize = 128;

/// Further connections wait in the kernel's queue.
const MAX_CONNECTIONS: u32 = 4096;
const CONNECTION_BUFFER_BYTES: usize = 16 << 10;
const HEADERS_TIMEOUT: Duration = Duration::from_secs(15);
/// A connection is closed when this long has passed since its last request began.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(35);
const SWEEP_EVERY: Duration = Duration::from_secs(60);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

type Reply = Response<BoxBody<Bytes, Infallible>>;

/// A relay that is ready to serve plain HTTP.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    shared: Shared,
}

#[derive(Clone)]
struct Shared {
    boxes: Arc<Mutex<Boxes>>,
    has_page: bool,
}

struct Refusal(StatusCode, String);

impl Server {
    /// Listens on `address`, within a Tokio runtime. Port 0 takes any free port.
    pub fn bind(address: SocketAddr, memory_mib: usize) -> Result<Self, Error> {
        allow_descriptors(u64::from(MAX_CONNECTIONS) + 64);
        let listen = || -> io::Result<Self> {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            let boxes = Boxes::new(memory_mib.saturating_mul(1 << 20));
            let shared = Shared { boxes: Arc::new(Mutex::new(boxes)), has_page: false };
            let address = socket.local_addr()?;
            Ok(Self { listener: socket.listen(MAX_CONNECTIONS)?, address, shared })
        };
        listen().map_err(|cause| Error::Bind { address, cause })
    }

    /// Also serves the phone's page. Whoever serves that can answer for the phone.
    pub(crate) fn with_page(mut self) -> Self {
        self.shared.has_page = true;
        self
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until it is dropped, which closes every connection.
    pub async fn run(self) -> Infallible {
        let mut connections = JoinSet::new();
        let mut sweeps = interval(SWEEP_EVERY);
        loop {
            let room = connections.len() < MAX_CONNECTIONS as usize;
            tokio::select! {
                accepted = self.listener.accept(), if room => match accepted {
                    Ok((stream, _)) => drop(connections.spawn(self.shared.clone().serve(stream))),
                    // Out of descriptors, which the next connection to close will mend.
                    Err(_) => sleep(ACCEPT_PAUSE).await,
                },
                Some(_) = connections.join_next() => {}
                _ = sweeps.tick() => self.shared.boxes().sweep(Instant::now()),
            }
        }
    }
}

/// Raises the soft limit on open files, which is often below the number of readers.
fn allow_descriptors(wanted: u64) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < wanted) {
        let current = Some(maximum.map_or(wanted, |maximum| maximum.min(wanted)));
        // With fewer descriptors, connections only wait longer to be accepted.
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
}

impl Shared {
    fn boxes(&self) -> MutexGuard<'_, Boxes> {
        self.boxes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn serve(self, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let began = Notify::new();
        let service = service_fn(|request| async {
            began.notify_one();
            let refuse = |Refusal(status, why)| reply(status, &json!({"error": why}));
            Ok::<_, Infallible>(self.route(request).await.unwrap_or_else(refuse))
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADERS_TIMEOUT)
            .max_buf_size(CONNECTION_BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        let stalled = async { while timeout(REQUEST_TIMEOUT, began.notified()).await.is_ok() {} };
        tokio::select! {
            _ = connection => {}
            () = stalled => {}
        }
    }

    async fn route(&self, request: Request<Incoming>) -> Result<Reply, Refusal> {
        let (head, body) = request.into_parts();
        let id = head.uri.path().strip_prefix("/v1/boxes/").filter(|id| is_box_id(id));
        if self.has_page
            && [Method::GET, Method::HEAD].contains(&head.method)
            && let Some(file) = page_file(head.uri.path())
        {
            return Ok(file);
        }
        match (head.method, id) {
            (Method::GET, None) if head.uri.path() == "/v1/health" => {
                Ok(reply(StatusCode::OK, &json!({"ok": true, "protocol": NAME})))
            }
            (Method::GET, Some(id)) => self.read(id, head.uri.query().unwrap_or_default()).await,
            (Method::POST, Some(id)) => self.post(id, body).await,
            (_, Some(_)) => {
                Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, "a box takes GET and POST".into()))
            }
            (_, None) => Err(Refusal(StatusCode::NOT_FOUND, "no such path".into())),
        }
    }

    async fn post(&self, id: &str, mut body: Incoming) -> Result<Reply, Refusal> {
        #[derive(Deserialize)]
        struct Post {
            body: String,
        }

        // A body is read to its end even when it is refused, so that the sender hears why.
        let mut text = Vec::new();
        let mut length = 0;
        let mut share = self.boxes().reserve(0);
        while let Some(frame) = body.frame().await {
            let data = frame
                .map_err(|_| malformed("the body is cut short"))?
                .into_data()
                .unwrap_or_default();
            length = data.len().saturating_add(length);
            if length <= MAX_POST_BYTES
                && let Ok(held) = &mut share
            {
                match self.boxes().reserve(data.len()) {
                    Ok(more) => {
                        held.merge(more);
                        text.extend_from_slice(&data);
                    }
                    Err(full) => {
                        share = Err(full);
                        text = Vec::new();
                    }
                }
            }
        }
        if length > MAX_POST_BYTES {
            return Err(Refusal(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("a post may have {MAX_POST_BYTES} bytes"),
            ));
        }
        drop(share?);
        // serde would also take an array for a struct.
        let post = serde_json::from_slice::<Post>(&text)
            .ok()
            .filter(|_| text.trim_ascii().starts_with(b"{"));
        let Post { body } =
            post.ok_or_else(|| malformed("a post is a JSON object with the string `body`"))?;
        if body.len() > MAX_MESSAGE_BYTES {
            return Err(malformed(format!("a message may have {MAX_MESSAGE_BYTES} bytes")));
        }
        let seq = self.boxes().post(id, &body, Instant::now())?;
        Ok(reply(StatusCode::CREATED, &json!({"seq": seq})))
    }

    async fn read(&self, id: &str, query: &str) -> Result<Reply, Refusal> {
        let parameter = |name| query.split('&').find_map(|pair| pair.strip_prefix(name));
        let mut after = parameter("after=")
            .map_or(Ok(0), str::parse)
            .map_err(|_| malformed("`after` is an integer"))?;
        let seconds = parameter("wait=").and_then(|wait| wait.parse().ok()).unwrap_or(0.0_f64);
        let wait = Duration::try_from_secs_f64(seconds.clamp(0.0, MAX_WAIT.as_secs_f64()))
            .unwrap_or_default();

        let posted = {
            let (mut boxes, now) = (self.boxes(), Instant::now());
            let (messages, next) = boxes.read(id, after, now);
            if !messages.is_empty() || wait.is_zero() {
                return Ok(listing(messages, next));
            }
            after = after.min(next);
            boxes.watch(id, now)
        };
        let _ = timeout(wait, posted?.changed()).await;
        let (messages, next) = self.boxes().read(id, after, Instant::now());
        Ok(listing(messages, next))
    }
}

impl From<Full> for Refusal {
    fn from(full: Full) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, full.to_string())
    }
}

fn malformed(why: impl Into<String>) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, why.into())
}

/// Lists messages without copying them, so that a thousand readers cost no more than one.
fn listing(messages: Vec<Bytes>, next: i64) -> Reply {
    let separated = messages.into_iter().flat_map(|message| [Bytes::from(","), message]).skip(1);
    let end = format!(r#"],"next":{next}}}"#).into();
    in_pieces(
        StatusCode::OK,
        [r#"{"messages":["#.into()].into_iter().chain(separated).chain([end]).collect(),
    )
}

/// The reply for `path`, if that is a file of the page.
fn page_file(path: &str) -> Option<Reply> {
    let file = page::file(if path == "/" { page::INDEX } else { path.strip_prefix('/')? })?;
    let policy = format!("{}; frame-ancestors 'none'", page::CONTENT_POLICY);
    let mut reply = in_pieces(StatusCode::OK, vec![Bytes::from_static(&file.bytes)]);
    reply.headers_mut().extend([
        (header::CONTENT_TYPE, HeaderValue::from_static(file.media_type())),
        (header::CONTENT_SECURITY_POLICY, policy.try_into().ok()?),
        (
            HeaderName::from_static("cross-origin-opener-policy"),
            HeaderValue::from_static("same-origin"),
        ),
    ]);
    Some(reply)
}

fn reply(status: StatusCode, json: &Value) -> Reply {
    in_pieces(status, vec![json.to_string().into()])
}

fn in_pieces(status: StatusCode, pieces: Vec<Bytes>) -> Reply {
    let length: usize = pieces.iter().map(Bytes::len).sum();
    let frames = stream::iter(pieces.into_iter().map(|piece| Ok(Frame::data(piece))));
    let mut reply = Response::new(StreamBody::new(frames).boxed());
    *reply.status_mut() = status;
    reply.headers_mut().extend([
        (header::CONTENT_LENGTH, length.into()),
        (header::CONTENT_TYPE, HeaderValue::from_static("application/json")),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        // A phone's page may come from another origin. A box's name is its only protection anyway.
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*")),
    ]);
    reply
}
