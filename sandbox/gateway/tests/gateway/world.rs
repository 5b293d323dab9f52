//! A gateway between a client and a mock server. Its network is made up: whichever address it dials,
//! the connection goes to the mock on the loopback.
#![expect(deprecated, reason = "rustls's builders choose ring, as the gateway does")]

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{IpAddr, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use approvald_gateway::{
    Ask, Authority, Endpoint, Entrance, Gatekeeper, Gateway, Network, Problem, Serving, Settings,
    Sources,
};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, pem::PemObject},
};
use tempfile::TempDir;

pub const PUBLIC_ADDRESS: &str = "198.51.100.1";
pub const OWN_ADDRESS: &str = "198.51.100.7";
/// The names on the mock's certificate.
const NAMES: [&str; 4] = ["pypi.org", "registry.npmjs.org", "files.test", "repo.test"];

/// What has happened, and what is allowed.
#[derive(Default)]
pub struct State {
    pub allowed: Vec<Ask>,
    pub asked: Vec<Ask>,
    pub problems: Vec<Problem>,
    /// What the next look-ups give. After these, each gives the public address.
    pub answers: VecDeque<&'static str>,
    pub looked_up: Vec<String>,
    pub dialled: Vec<String>,
    /// The requests that reached the mock, in lower case.
    pub received: Vec<String>,
}

struct Outside {
    state: Arc<Mutex<State>>,
    mock: SocketAddr,
}

impl Gatekeeper for Outside {
    fn is_open(&self, ask: &Ask) -> bool {
        let state = self.state.lock().unwrap();
        state.allowed.contains(ask) && state.asked.contains(ask)
    }

    fn ask(&self, ask: &Ask) -> bool {
        let mut state = self.state.lock().unwrap();
        if !state.asked.contains(ask) {
            state.asked.push(ask.clone());
        }
        state.allowed.contains(ask)
    }

    fn rejects_certificate(&self, endpoint: &Endpoint) -> bool {
        self.state
            .lock()
            .unwrap()
            .problems
            .contains(&Problem::CertificateRejected(endpoint.clone()))
    }

    fn report(&self, problem: Problem) {
        self.state.lock().unwrap().problems.push(problem);
    }
}

impl Network for Outside {
    fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let mut state = self.state.lock().unwrap();
        state.looked_up.push(name.into());
        Ok(vec![state.answers.pop_front().unwrap_or(PUBLIC_ADDRESS).parse().unwrap()])
    }

    fn own_addresses(&self) -> io::Result<Vec<IpAddr>> {
        Ok(vec![OWN_ADDRESS.parse().unwrap()])
    }

    fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        self.state.lock().unwrap().dialled.push(address.to_string());
        TcpStream::connect(self.mock)
    }
}

pub struct World {
    state: Arc<Mutex<State>>,
    pub gateway: Arc<Gateway>,
    proxy: SocketAddr,
    pub gateway_ca: String,
    pub mock_ca: String,
    _serving: Serving,
    _home: TempDir,
}

impl World {
    pub fn allowing(allowed: &[Ask]) -> Self {
        Self::with_npmrc(allowed, "")
    }

    /// The person's `.npmrc` also names the mock's certificate as their company's CA.
    pub fn with_npmrc(allowed: &[Ask], npmrc: &str) -> Self {
        let state = Arc::new(Mutex::new(State { allowed: allowed.into(), ..State::default() }));
        let (mock, mock_ca) = start_mock(state.clone());
        let home = TempDir::new().unwrap();
        fs::write(home.path().join("ca.pem"), &mock_ca).unwrap();
        fs::write(home.path().join(".npmrc"), format!("cafile=~/ca.pem\n{npmrc}")).unwrap();
        let (root, variables) = (home.path(), &BTreeMap::new());
        let settings =
            Settings::read(Sources { home: root, root, variables, is_trusted: &|_| true });

        let authority = Authority::new().unwrap();
        let gateway_ca = authority.pem();
        let outside = Arc::new(Outside { state: state.clone(), mock });
        let gateway = Arc::new(Gateway::new(authority, settings.into(), outside.clone(), outside));
        let (serving, proxy) = open_proxy(&gateway, None);
        Self { state, gateway, proxy, gateway_ca, mock_ca, _serving: serving, _home: home }
    }

    pub fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn open(&self) -> TcpStream {
        let stream = TcpStream::connect(self.proxy).unwrap();
        stream.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
        stream
    }

    pub fn connect(&self, endpoint: &str) -> TcpStream {
        let mut stream = self.open();
        write!(stream, "CONNECT {endpoint} HTTP/1.1\r\n\r\n").unwrap();
        assert!(read_message(&mut stream).unwrap().starts_with("HTTP/1.1 200"));
        stream
    }

    /// A TLS connection to `host`, by a client that trusts `ca` alone.
    pub fn tls(&self, host: &str, ca: &str) -> StreamOwned<ClientConnection, TcpStream> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(ca.as_bytes()).unwrap()).unwrap();
        let client = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        let connection = ClientConnection::new(client.into(), host.to_owned().try_into().unwrap());
        StreamOwned::new(connection.unwrap(), self.connect(&format!("{host}:443")))
    }

    /// Sends `start`, such as `GET /a`, to `host` by HTTPS, and returns the response.
    pub fn https(&self, host: &str, start: &str, headers: &str, body: &str) -> String {
        let length =
            if body.is_empty() { "".into() } else { format!("content-length: {}\r\n", body.len()) };
        let request = format!("{start} HTTP/1.1\r\nhost: {host}\r\n{headers}{length}\r\n{body}");
        exchange(self.tls(host, &self.gateway_ca), &request).unwrap()
    }

    pub fn get(&self, host: &str, path: &str) -> String {
        self.https(host, &format!("GET {path}"), "", "")
    }
}

pub fn open_proxy(gateway: &Arc<Gateway>, password: Option<&str>) -> (Serving, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, password) = (listener.local_addr().unwrap(), password.map(String::from));
    (gateway.serve(vec![Entrance::Proxy { listener, password }]).unwrap(), address)
}

pub fn exchange(mut stream: impl Read + Write, request: &str) -> io::Result<String> {
    stream.write_all(request.as_bytes())?;
    read_message(&mut stream)
}

fn read_message(stream: impl Read) -> io::Result<String> {
    let mut stream = BufReader::with_capacity(1, stream);
    let mut message = String::new();
    while !message.ends_with("\r\n\r\n") {
        if stream.read_line(&mut message)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let length =
        message.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    stream.take(length.unwrap_or(0)).read_to_string(&mut message)?;
    Ok(message)
}

/// Starts a server that speaks HTTP, HTTPS and as a proxy. Returns its address and certificate.
fn start_mock(state: Arc<Mutex<State>>) -> (SocketAddr, String) {
    let own = rcgen::generate_simple_self_signed(NAMES.map(String::from)).unwrap();
    let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
    let tls = ServerConfig::builder().with_no_client_auth();
    let tls = Arc::new(tls.with_single_cert(vec![own.cert.der().clone()], key.into()).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (state, tls) = (state.clone(), tls.clone());
            thread::spawn(move || serve(stream, &tls, &state));
        }
    });
    (address, own.cert.pem())
}

fn serve(mut stream: TcpStream, tls: &Arc<ServerConfig>, state: &Mutex<State>) -> io::Result<()> {
    let mut first = [0];
    stream.peek(&mut first)?;
    match first[0] {
        0x16 => {
            answer(StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream), state)
        }
        b'C' => {
            answer(&mut stream, state)?;
            serve(stream, tls, state)
        }
        _ => answer(stream, state),
    }
}

fn answer(mut stream: impl Read + Write, state: &Mutex<State>) -> io::Result<()> {
    let request = read_message(&mut stream)?.to_lowercase();
    state.lock().unwrap().received.push(request.clone());
    let response = if request.starts_with("connect ") {
        "200 OK\r\n\r\n"
    } else if request.contains("upgrade: websocket") {
        "101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\nhello"
    } else if request.starts_with("get /moved") {
        "302 Found\r\nconnection: close\r\nlocation: https://files.test/\r\ncontent-length: 0\r\n\r\n"
    } else {
        "200 OK\r\nconnection: close\r\nset-cookie: session=1\r\ncontent-length: 7\r\n\r\ncontent"
    };
    write!(stream, "HTTP/1.1 {response}")?;
    stream.flush()
}
