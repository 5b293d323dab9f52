//! Connections to the outside, for requests that have been allowed.

use std::{
    error::Error as StdError,
    future, io, iter,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use http::{Request, Response, Uri, header};
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Incoming;
use hyper_rustls::HttpsConnector;
use hyper_util::{
    client::{
        legacy::{Client, connect::proxy::Tunnel},
        proxy::matcher::Intercept,
    },
    rt::{TokioExecutor, TokioIo},
};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tower::{ServiceExt, service_fn, util::BoxCloneSyncService};

use crate::{
    address::{self, Choice, Trust},
    authority::{crypto, read_certificates},
    gatekeeper::{Ask, Gatekeeper},
    host::{Endpoint, Origin},
    known,
    network::Network,
    settings::Settings,
};

/// How far a download may run ahead of its client. A smaller window slows one from far away.
const WINDOW_BYTES: u32 = 8 << 20;

pub(crate) type BoxError = Box<dyn StdError + Send + Sync>;
pub(crate) type Body = UnsyncBoxBody<Bytes, hyper::Error>;
type Connector = BoxCloneSyncService<Uri, TokioIo<TcpStream>, BoxError>;
type Pool = Client<HttpsConnector<Connector>, Body>;

/// Why the gateway would not dial.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Barred {
    #[error("it has no address that may be dialled")]
    Forbidden,
    #[error("its private address was not allowed")]
    Private,
}

/// `error` and its causes.
pub(crate) fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    iter::successors(Some(error), |error| (*error).source())
}

/// Makes TCP connections, directly or through the person's proxy.
#[derive(Clone)]
pub(crate) struct Dialler {
    pub settings: Arc<Settings>,
    pub keeper: Arc<dyn Gatekeeper>,
    pub network: Arc<dyn Network>,
}

impl Dialler {
    pub async fn dial(&self, origin: &Origin) -> Result<TcpStream, BoxError> {
        let Some(proxy) = self.proxy_for(origin).await? else {
            let endpoint = origin.endpoint.clone();
            let dial = move |this: &Self| this.connect(&this.checked(&endpoint)?, endpoint.port);
            return Ok(TcpStream::from_std(self.blocking(dial).await?)?);
        };
        let mut stream = Some(TokioIo::new(self.dial_proxy(&proxy).await?));
        let connected = service_fn(move |_| {
            future::ready(stream.take().ok_or_else(|| io::Error::other("it is in use")))
        });
        let mut tunnel = Tunnel::new(proxy.uri().clone(), connected);
        if let Some(login) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(login.clone());
        }
        Ok(tunnel.oneshot(format!("https://{}", origin.endpoint).parse()?).await?.into_inner())
    }

    /// The person's proxy for `origin`. That looks names up itself, so only an address is checked.
    async fn proxy_for(&self, origin: &Origin) -> Result<Option<Intercept>, BoxError> {
        let endpoint = origin.endpoint.clone();
        if endpoint.host.is_loopback() {
            return Ok(None);
        }
        let proxy = self.settings.proxies()?.intercept(&origin.url("/")?);
        if proxy.is_some() && endpoint.host.address().is_some() {
            self.blocking(move |this| this.checked(&endpoint)).await?;
        }
        Ok(proxy)
    }

    /// The person chose the proxy, so it may lie at any address.
    async fn dial_proxy(&self, proxy: &Intercept) -> Result<TcpStream, BoxError> {
        let origin = Origin::of(proxy.uri()).ok().filter(|origin| !origin.uses_tls);
        let Endpoint { host, port } = origin.ok_or("only an http:// proxy can be used")?.endpoint;
        let dial = move |this: &Self| match host.address() {
            Some(address) => this.connect(&[address], port),
            None => this.connect(&this.network.resolve(&host.to_string())?, port),
        };
        Ok(TcpStream::from_std(self.blocking(dial).await?)?)
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<T, BoxError> {
        let this = self.clone();
        tokio::task::spawn_blocking(move || work(&this)).await?
    }

    /// Looks the host up, once, and returns the addresses that may be dialled.
    fn checked(&self, endpoint: &Endpoint) -> Result<Vec<IpAddr>, BoxError> {
        let host = &endpoint.host;
        let addresses = match host.address() {
            Some(address) => vec![address],
            None if host.is_loopback() => {
                vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
            }
            None => self.network.resolve(&host.to_string())?,
        };
        let is_configured = self.settings.has_registry_at(endpoint);
        let trust = if is_configured && (host.address().is_some() || host.is_loopback()) {
            Trust::Configured
        } else if is_configured || host.address().is_some() || known::is_registry_host(host) {
            Trust::Intranet
        } else {
            Trust::Name
        };
        match address::choose(&addresses, trust, &self.network.own_addresses()?) {
            Choice::Dial(addresses) => Ok(addresses),
            Choice::Ask(address) => {
                // The card for the address names all that may go to the name.
                let sends = self.keeper.is_open(&Ask::Host { host: host.clone(), sends: true })
                    || self.keeper.is_open(&Ask::Tunnel(endpoint.clone()));
                let is_allowed = self.keeper.ask(&Ask::Host { host: address.into(), sends });
                if is_allowed { Ok(vec![address]) } else { Err(Barred::Private.into()) }
            }
            Choice::Refuse => Err(Barred::Forbidden.into()),
        }
    }

    fn connect(&self, addresses: &[IpAddr], port: u16) -> Result<std::net::TcpStream, BoxError> {
        let mut failure = io::Error::other("it has no address");
        for address in addresses {
            match self.network.connect(SocketAddr::new(*address, port)) {
                Ok(stream) => {
                    stream.set_nodelay(true)?;
                    stream.set_nonblocking(true)?;
                    return Ok(stream);
                }
                Err(error) => failure = error,
            }
        }
        Err(failure.into())
    }
}

/// Sends requests, and keeps their connections for the next. Nothing is loaded before the first one.
pub(crate) struct Upstream {
    pub dialler: Dialler,
    tls: OnceLock<Result<ClientConfig, rustls::Error>>,
    for_downloads: OnceLock<Pool>,
    /// A connection that was checked for downloads is not used to send.
    for_sending: OnceLock<Pool>,
    /// Only HTTP/1.1 can switch protocols.
    for_upgrades: OnceLock<Pool>,
}

impl Upstream {
    pub fn new(dialler: Dialler) -> Self {
        Self {
            dialler,
            tls: OnceLock::new(),
            for_downloads: OnceLock::new(),
            for_sending: OnceLock::new(),
            for_upgrades: OnceLock::new(),
        }
    }

    /// Sends `request`, whose URL is at `origin`.
    pub async fn send(
        &self,
        origin: &Origin,
        mut request: Request<Body>,
        is_download: bool,
    ) -> Result<Response<Incoming>, BoxError> {
        // Many proxies take CONNECT only for TLS.
        if !origin.uses_tls
            && let Some(proxy) = self.dialler.proxy_for(origin).await?
        {
            let stream = TokioIo::new(self.dialler.dial_proxy(&proxy).await?);
            let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
            tokio::spawn(connection.with_upgrades());
            let headers = request.headers_mut();
            headers.insert(header::HOST, origin.authority().parse()?);
            headers.extend(proxy.basic_auth().map(|it| (header::PROXY_AUTHORIZATION, it.clone())));
            return Ok(sender.send_request(request).await?);
        }
        let (pool, protocols): (_, &[&str]) = if is_download {
            (&self.for_downloads, &["h2", "http/1.1"])
        } else if request.headers().contains_key(header::UPGRADE) {
            (&self.for_upgrades, &["http/1.1"])
        } else {
            (&self.for_sending, &["h2", "http/1.1"])
        };
        let tls = self.tls.get_or_init(|| self.tls_settings()).as_ref().map_err(Clone::clone)?;
        Ok(pool.get_or_init(|| self.pool(tls.clone(), protocols)).request(request).await?)
    }

    fn pool(&self, mut tls: ClientConfig, protocols: &[&str]) -> Pool {
        tls.alpn_protocols = protocols.iter().map(|name| name.as_bytes().into()).collect();
        let dialler = self.dialler.clone();
        let connector = Connector::new(service_fn(move |url: Uri| {
            let dialler = dialler.clone();
            async move { Ok(TokioIo::new(dialler.dial(&Origin::of(&url)?).await?)) }
        }));
        Client::builder(TokioExecutor::new())
            .http2_initial_stream_window_size(WINDOW_BYTES)
            .http2_initial_connection_window_size(4 * WINDOW_BYTES)
            .build(HttpsConnector::from((connector, tls)))
    }

    /// Trusts the system's roots, and those that the person's settings name.
    fn tls_settings(&self) -> Result<ClientConfig, rustls::Error> {
        let mut roots = RootCertStore::empty();
        for file in self.dialler.settings.ca_files() {
            roots.add_parsable_certificates(read_certificates(file));
        }
        // A company's root is in the keychain there. Elsewhere this would follow variables unchecked.
        if cfg!(target_os = "macos") {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        Ok(ClientConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth())
    }
}
