//! Sockets that belong to the sandbox's own network.
//!
//! A socket stays in the network in which it was made. So the sandbox's first process makes them,
//! and the supervisor listens or connects on them from outside, with no privilege.

use std::{
    fs::File,
    io::{self, Read, Write},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream},
    os::fd::{AsFd, FromRawFd, OwnedFd, RawFd},
    sync::{Mutex, PoisonError},
    thread,
};

use rustix::{
    io::FdFlags,
    net::{AddressFamily, SocketType, sockopt},
};

use crate::descriptors;

/// What asks for a socket of each family.
const IPV4: u8 = 4;
const IPV6: u8 = 6;
/// Lets the command start.
const START: u8 = 0;
/// Asks for the sandbox's namespace of process ids.
const PROCESS_IDS: u8 = 1;
const BACKLOG: i32 = 1024;

/// The supervisor's way into the sandbox's network.
pub(crate) struct Network(Mutex<File>);

impl Network {
    /// Also returns the descriptor that the sandbox's first process has to inherit, for [`serve`].
    pub fn new() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = descriptors::socket_pair()?;
        rustix::io::fcntl_setfd(&theirs, FdFlags::empty())?;
        Ok((Self(Mutex::new(ours)), theirs))
    }

    /// Lets the command start. Whatever must listen before that has to be there by now.
    pub fn start_command(&self) -> io::Result<()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).write_all(&[START])
    }

    /// Listens at `address` inside. It blocks until the sandbox has been built.
    pub fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let socket = self.socket(address)?;
        sockopt::set_socket_reuseaddr(&socket, true)?;
        rustix::net::bind(&socket, &address)?;
        rustix::net::listen(&socket, BACKLOG)?;
        Ok(socket.into())
    }

    /// Connects to `address` inside.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has a guard"))]
    pub fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let socket = self.socket(address)?;
        rustix::net::connect(&socket, &address)?;
        Ok(socket.into())
    }

    /// The namespace of the sandbox's process ids.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has a guard"))]
    pub fn process_ids(&self) -> io::Result<OwnedFd> {
        self.fetch(PROCESS_IDS)
    }

    fn socket(&self, address: SocketAddr) -> io::Result<OwnedFd> {
        self.fetch(if address.is_ipv4() { IPV4 } else { IPV6 })
    }

    fn fetch(&self, wanted: u8) -> io::Result<OwnedFd> {
        let mut link = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        link.write_all(&[wanted])?;
        descriptors::receive(&*link)
    }
}

/// Both loopback addresses, with `port`.
pub(crate) fn loopback(port: u16) -> [SocketAddr; 2] {
    [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
}

/// For the sandbox's first process: makes sockets for the supervisor, for as long as it lives. It
/// returns once the command may start.
pub(crate) fn serve(link: RawFd) -> io::Result<()> {
    #[expect(unsafe_code, reason = "it was inherited for this, and nothing else here uses it")]
    let link = unsafe { File::from_raw_fd(link) };
    rustix::io::fcntl_setfd(&link, FdFlags::CLOEXEC)?;
    serve_until_start(&link)?;
    thread::spawn(move || serve_until_start(&link));
    Ok(())
}

fn serve_until_start(mut link: &File) -> io::Result<()> {
    loop {
        let mut wanted = [START];
        link.read_exact(&mut wanted)?;
        let socket = |family| Ok(rustix::net::socket(family, SocketType::STREAM, None)?);
        let made: io::Result<OwnedFd> = match wanted {
            [IPV4] => socket(AddressFamily::INET),
            [IPV6] => socket(AddressFamily::INET6),
            [PROCESS_IDS] => File::open("/proc/self/ns/pid").map(OwnedFd::from),
            _ => return Ok(()),
        };
        match made {
            Ok(descriptor) => descriptors::send(link, descriptor.as_fd())?,
            // The machine may have no IPv6. A reply with no descriptor is an error to its reader.
            Err(_) => link.write_all(&[0])?,
        }
    }
}
