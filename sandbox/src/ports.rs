//! Carries the loopback ports that the person opened into the sandbox's own network.
//!
//! Each port has a Unix socket, named after it. Outside, the socket leads to the port; inside, the
//! port leads to the socket.

use std::{
    fs,
    io::{self, Read, Write},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream},
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    thread,
};

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Serves a socket in `dir` for each port, until this process ends.
pub(crate) fn listen_outside(dir: &Path, ports: &[u16]) -> io::Result<()> {
    for &port in ports {
        let listener = UnixListener::bind(dir.join(port.to_string()))?;
        let addresses = LOOPBACK.map(|address| SocketAddr::new(address, port));
        thread::spawn(move || {
            for inner in listener.incoming().map_while(Result::ok) {
                thread::spawn(move || join(&TcpStream::connect(&addresses[..])?, &inner));
            }
        });
    }
    Ok(())
}

/// Serves a port for each socket in `dir`, until this process ends.
pub(crate) fn listen_inside(dir: &Path) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let socket = entry?.path();
        let Some(port) = socket.file_name().and_then(|name| name.to_str()?.parse().ok()) else {
            continue;
        };
        let [v4, v6] = LOOPBACK.map(|address| TcpListener::bind(SocketAddr::new(address, port)));
        let v4 =
            v4.map_err(|error| io::Error::other(format!("cannot open port {port}: {error}")))?;
        // The machine may have no IPv6.
        for listener in [v4].into_iter().chain(v6) {
            let socket = socket.clone();
            thread::spawn(move || {
                for client in listener.incoming().map_while(Result::ok) {
                    let socket = socket.clone();
                    thread::spawn(move || join(&client, &UnixStream::connect(socket)?));
                }
            });
        }
    }
    Ok(())
}

/// Copies both ways until each has ended.
fn join(tcp: &TcpStream, unix: &UnixStream) -> io::Result<()> {
    fn pass(mut from: impl Read, mut to: impl Write, close: impl FnOnce() -> io::Result<()>) {
        // A broken stream is passed on as a closed one.
        let _ = io::copy(&mut from, &mut to);
        let _ = close();
    }
    tcp.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(|| pass(tcp, unix, || unix.shutdown(Shutdown::Write)));
        pass(unix, tcp, || tcp.shutdown(Shutdown::Write));
    });
    Ok(())
}
