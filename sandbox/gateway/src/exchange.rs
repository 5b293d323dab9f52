//! One request, from its verdict to its response.

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Request, Response, StatusCode, Version, header, request::Parts,
    uri::Authority,
};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    body::{Body as _, Incoming},
    upgrade::OnUpgrade,
};
use hyper_util::rt::TokioIo;

use crate::{
    download::{self, MAX_BODY_BYTES, Shape},
    gatekeeper::{Ask, Problem, allows},
    host::{Endpoint, Host, Origin},
    known,
    upstream::{Barred, Body, BoxError, Upstream, causes},
};

/// Headers that concern one connection, and are not passed on.
const HOP_HEADERS: &[&str] = &[
    "alt-svc",
    "connection",
    "host",
    "http2-settings",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "transfer-encoding",
    "upgrade",
];

/// The gateway's own answer to a request that it does not pass on.
pub(crate) struct Refusal {
    status: StatusCode,
    reason: String,
}

impl Refusal {
    pub fn new(status: StatusCode, reason: impl ToString) -> Self {
        Self { status, reason: reason.to_string() }
    }

    pub fn response(self) -> Response<Body> {
        let mut response = Response::new(full(format!("approvald: {}\n", self.reason)));
        *response.status_mut() = self.status;
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        response
    }
}

/// Answers `request`, which came on a connection to `origin`.
pub(crate) async fn answer(
    upstream: &Upstream,
    origin: Origin,
    request: Request<Incoming>,
) -> Response<Body> {
    Exchange { upstream, origin }.answer(request).await.unwrap_or_else(Refusal::response)
}

/// Whether the person may be asked about `ask`, which is for `endpoint`, and allows it.
pub(crate) async fn permit(
    upstream: &Upstream,
    endpoint: &Endpoint,
    ask: Ask,
) -> Result<(), Refusal> {
    let (keeper, host) = (&upstream.dialler.keeper, &endpoint.host);
    let refused = |reason| Err(Refusal::new(StatusCode::FORBIDDEN, reason));
    if host.is_loopback() && !upstream.dialler.settings.has_registry_at(endpoint) {
        let problem = Problem::ForbiddenAddress(host.clone());
        keeper.report(problem.clone());
        return refused(problem.to_string());
    }
    // Tests use names in `invalid` to see a request fail.
    if (known::is_telemetry(host) || host.is_within("invalid")) && !keeper.is_open(&ask) {
        return refused(format!("The sandbox does not connect to {host}."));
    }
    let what = match ask {
        Ask::Packages(_) | Ask::Host { sends: false, .. } => "Downloading from",
        Ask::Host { sends: true, .. } => "Sending data or a credential to",
        Ask::Tunnel(_) => "A tunnel to",
    };
    if allows(keeper, ask).await {
        Ok(())
    } else {
        refused(format!("{what} {host} was not allowed."))
    }
}

/// Reports why `endpoint` could not be reached.
pub(crate) fn failure(upstream: &Upstream, endpoint: &Endpoint, error: &BoxError) -> Refusal {
    let (status, problem) = match causes(&**error).find_map(|cause| cause.downcast_ref()) {
        Some(Barred::Private) => {
            let reason = format!("The private address of {} was not allowed.", endpoint.host);
            return Refusal::new(StatusCode::FORBIDDEN, reason);
        }
        Some(Barred::Forbidden) => {
            (StatusCode::FORBIDDEN, Problem::ForbiddenAddress(endpoint.host.clone()))
        }
        None => {
            let cause = causes(&**error).last().map(ToString::to_string).unwrap_or_default();
            (StatusCode::BAD_GATEWAY, Problem::Unreachable { endpoint: endpoint.clone(), cause })
        }
    };
    upstream.dialler.keeper.report(problem.clone());
    Refusal::new(status, problem)
}

struct Exchange<'a> {
    upstream: &'a Upstream,
    origin: Origin,
}

impl Exchange<'_> {
    async fn answer(&self, request: Request<Incoming>) -> Result<Response<Body>, Refusal> {
        let (head, body) = request.into_parts();
        if !self.is_addressed_by(&head) {
            let problem = Problem::OtherHost(self.host());
            self.upstream.dialler.keeper.report(problem.clone());
            return Err(Refusal::new(StatusCode::MISDIRECTED_REQUEST, problem));
        }
        let path = head.uri.path();
        let to_registry = known::is_registry(&self.origin, path)
            || self.upstream.dialler.settings.has_registry_for(&self.origin, path);
        match download::shape(&head, !body.is_end_stream(), to_registry) {
            Shape::Send => self.send(head, body.boxed_unsync()).await,
            _ if self.may_send() && !self.has_credential_for(path) => {
                self.send(head, body.boxed_unsync()).await
            }
            Shape::Download => self.download(&head, to_registry, None).await,
            Shape::Query(query) => {
                let too_large =
                    |_| Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "A query may hold 1 MB.");
                let body = Limited::new(body, MAX_BODY_BYTES).collect().await.map_err(too_large)?;
                let body = body.to_bytes();
                match query.checked(&head.headers, &body) {
                    Some(plain) => {
                        self.download(&head, to_registry, Some((query.content_type(), plain))).await
                    }
                    None => self.send(head, full(body)).await,
                }
            }
        }
    }

    /// Passes on the method, the URL and the headers that a download needs. `query` is the type and
    /// the body of a read by POST.
    async fn download(
        &self,
        head: &Parts,
        to_registry: bool,
        query: Option<(&'static str, Vec<u8>)>,
    ) -> Result<Response<Body>, Refusal> {
        let keeper = &self.upstream.dialler.keeper;
        let credential =
            self.upstream.dialler.settings.credential_for(&self.origin, head.uri.path());
        let by_name = Ask::Host { host: self.host(), sends: false };
        // Only a card for packages lends the person's credential.
        let is_open_by_name = credential.is_none() && keeper.is_open(&by_name);
        let ask =
            if to_registry && !is_open_by_name { Ask::Packages(self.host()) } else { by_name };
        permit(self.upstream, &self.origin.endpoint, ask).await?;

        let mut headers = download::kept_headers(&head.headers);
        headers.extend(credential.map(|it| (header::AUTHORIZATION, it.0.clone())));
        let mut body = full("");
        if let Some((content_type, content)) = query {
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
            body = full(content);
        }
        let mut response = self.pass_on(head, headers, body, true).await?;
        // A session's cookie can stand in for the credential that opened it.
        response.headers_mut().remove(header::SET_COOKIE);
        let is_turned_down = matches!(response.status().as_u16(), 401 | 403 | 404);
        if is_turned_down && credential.is_none() && download::has_credential(head) {
            keeper.report(Problem::CredentialDropped(self.host()));
        }
        Ok(response.map(BodyExt::boxed_unsync))
    }

    /// Passes the request on as it is. The person's credential is never added.
    async fn send(&self, mut head: Parts, body: Body) -> Result<Response<Body>, Refusal> {
        let ask = Ask::Host { host: self.host(), sends: true };
        permit(self.upstream, &self.origin.endpoint, ask).await?;

        let mut headers = head.headers.clone();
        remove_hop_headers(&mut headers);
        let client = head.extensions.remove::<OnUpgrade>().filter(|_| download::upgrades(&head));
        if client.is_some() {
            keep_upgrade(head.headers.get(header::UPGRADE).cloned(), &mut headers);
        }
        let mut response = self.pass_on(&head, headers, body, false).await?;
        if let Some(client) =
            client.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS)
        {
            let server = hyper::upgrade::on(&mut response);
            tokio::spawn(async move {
                let (mut client, mut server) =
                    (TokioIo::new(client.await?), TokioIo::new(server.await?));
                Ok::<_, BoxError>(tokio::io::copy_bidirectional(&mut client, &mut server).await?)
            });
        }
        Ok(response.map(BodyExt::boxed_unsync))
    }

    async fn pass_on(
        &self,
        head: &Parts,
        headers: HeaderMap,
        body: Body,
        is_download: bool,
    ) -> Result<Response<Incoming>, Refusal> {
        let url = self.origin.url(head.uri.path_and_query().map_or("/", |it| it.as_str()));
        let mut request = Request::new(body);
        *request.method_mut() = head.method.clone();
        *request.uri_mut() = url.map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))?;
        *request.headers_mut() = headers;
        let sent = self.upstream.send(&self.origin, request, is_download).await;
        let mut response =
            sent.map_err(|error| failure(self.upstream, &self.origin.endpoint, &error))?;

        let switches = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        let protocol = response.headers().get(header::UPGRADE).filter(|_| switches).cloned();
        remove_hop_headers(response.headers_mut());
        keep_upgrade(protocol, response.headers_mut());
        *response.version_mut() = Version::HTTP_11;
        Ok(response)
    }

    /// Whether every name in the request is the connection's. A server that many hosts share goes by
    /// these, and not by the name that was allowed.
    fn is_addressed_by(&self, head: &Parts) -> bool {
        let is_ours = |authority: &Authority| self.origin.is_named_by(authority);
        let mut in_headers = head.headers.get_all(header::HOST).iter();
        in_headers.all(|value| Authority::try_from(value.as_bytes()).is_ok_and(|it| is_ours(&it)))
            && head.uri.authority().is_none_or(is_ours)
            && head.uri.path().starts_with('/')
    }

    fn may_send(&self) -> bool {
        self.upstream.dialler.keeper.is_open(&Ask::Host { host: self.host(), sends: true })
    }

    fn has_credential_for(&self, path: &str) -> bool {
        self.upstream.dialler.settings.credential_for(&self.origin, path).is_some()
    }

    fn host(&self) -> Host {
        self.origin.endpoint.host.clone()
    }
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    for name in HOP_HEADERS {
        headers.remove(*name);
    }
}

fn keep_upgrade(protocol: Option<HeaderValue>, headers: &mut HeaderMap) {
    if let Some(protocol) = protocol {
        headers.insert(header::UPGRADE, protocol);
        headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
    }
}

pub(crate) fn full(content: impl Into<Bytes>) -> Body {
    Full::new(content.into()).map_err(|never| match never {}).boxed_unsync()
}
