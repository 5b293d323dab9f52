//! Reads the kernel's tables of the TCP sockets that listen in one network.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Seek},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    path::Path,
};

use approvald_base::process::Process;

/// The tables' code for a socket that listens. Those come first.
const LISTENING: &str = "0A";

/// The tables of one network. They can still be read once the process that led to them has ended.
pub(super) struct Tables(Vec<File>);

/// A socket that a connection to the loopback would reach.
#[derive(Debug, Eq, PartialEq)]
pub(super) struct Listener {
    pub port: u16,
    inode: u64,
}

impl Tables {
    /// Those of the network that `process`, a folder in `/proc`, is in.
    pub fn of(process: &Path) -> Self {
        let files = ["net/tcp", "net/tcp6"].map(|name| File::open(process.join(name)));
        Self(files.into_iter().flatten().collect())
    }

    pub fn listeners(&mut self) -> Vec<Listener> {
        let mut found = Vec::new();
        for file in &mut self.0 {
            let _ = file.rewind();
            let rows = BufReader::new(&*file).lines().map_while(Result::ok).skip(1);
            let listening = rows.take_while(|row| row.split_whitespace().nth(3) == Some(LISTENING));
            found.extend(listening.filter_map(|row| parse(&row)));
        }
        found
    }
}

fn parse(row: &str) -> Option<Listener> {
    let mut columns = row.split_whitespace();
    let (address, port) = columns.nth(1)?.split_once(':')?;
    // An address is written as 32-bit words, each in this machine's byte order.
    let words = hex::decode(address).ok()?;
    let bytes: Vec<u8> = words
        .as_chunks()
        .0
        .iter()
        .flat_map(|word| u32::from_be_bytes(*word).to_ne_bytes())
        .collect();
    let address = match <[u8; 4]>::try_from(bytes) {
        Ok(v4) => IpAddr::from(v4),
        Err(v6) => IpAddr::from(<[u8; 16]>::try_from(v6).ok()?),
    };
    if !is_own_address(address) {
        return None;
    }
    Some(Listener {
        port: u16::from_str_radix(port, 16).ok()?,
        inode: columns.nth(7)?.parse().ok()?,
    })
}

/// Whether `address` is what `localhost` names, or stands for every address.
pub(super) fn is_own_address(address: IpAddr) -> bool {
    let address = address.to_canonical();
    address.is_unspecified() || address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST
}

impl Listener {
    /// The name of a program that holds it. Empty if that is another user's.
    pub fn program(&self) -> String {
        let socket = format!("socket:[{}]", self.inode);
        let holds_it = |process: &Process| {
            let open = fs::read_dir(format!("/proc/{}/fd", process.id.pid)).into_iter().flatten();
            open.flatten()
                .any(|it| fs::read_link(it.path()).is_ok_and(|it| it == Path::new(&socket)))
        };
        Process::all().find(holds_it).map(|process| process.name).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_listener_is_found_with_its_program_for_as_long_as_it_listens() {
        let mut tables = Tables::of(Path::new("/proc/self"));
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = socket.local_addr().unwrap().port();
        let found = tables.listeners().into_iter().find(|it| it.port == port).unwrap();
        assert_eq!(found.program(), Process::current().unwrap().name);
        drop(socket);
        assert!(!tables.listeners().contains(&found));
    }

    #[test]
    fn a_listener_on_another_address_is_passed_over() {
        let socket = TcpListener::bind("127.0.0.2:0").unwrap();
        let port = socket.local_addr().unwrap().port();
        assert!(Tables::of(Path::new("/proc/self")).listeners().iter().all(|it| it.port != port));
    }
}
