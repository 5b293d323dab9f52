//! The gateway's only contact with the network.

use std::{
    io,
    net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs},
    time::Duration,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Looks names up and dials addresses. Every call may block.
pub trait Network: Send + Sync + 'static {
    /// The addresses of `name`.
    fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>>;

    /// The addresses of this machine's interfaces.
    fn own_addresses(&self) -> io::Result<Vec<IpAddr>>;

    /// A connection to `address`.
    fn connect(&self, address: SocketAddr) -> io::Result<TcpStream>;
}

/// The network of this process.
pub struct SystemNetwork;

impl Network for SystemNetwork {
    fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        Ok((name, 0).to_socket_addrs()?.map(|address| address.ip()).collect())
    }

    fn own_addresses(&self) -> io::Result<Vec<IpAddr>> {
        Ok(if_addrs::get_if_addrs()?.iter().map(if_addrs::Interface::ip).collect())
    }

    fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)
    }
}
