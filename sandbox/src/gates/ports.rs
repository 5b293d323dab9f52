//! Carries loopback ports between the machine and the sandbox's own network.

use std::{
    io,
    net::{Shutdown, TcpListener, TcpStream},
    thread,
};

use super::network::{Network, loopback};

/// Makes `port` inside lead to the same port outside, until this process ends.
pub(crate) fn carry_in(network: &Network, port: u16) -> io::Result<()> {
    let [v4, v6] = loopback(port).map(|address| network.listen(address));
    // The machine may have no IPv6.
    for listener in [v4?].into_iter().chain(v6) {
        forward(listener, move || TcpStream::connect(&loopback(port)[..]));
    }
    Ok(())
}

/// Joins each client of `listener` to what `dial` reaches, until the listener is shut down.
pub(super) fn forward(
    listener: TcpListener,
    dial: impl Fn() -> io::Result<TcpStream> + Clone + Send + 'static,
) {
    thread::spawn(move || {
        for client in listener.incoming().map_while(Result::ok) {
            let dial = dial.clone();
            thread::spawn(move || join(&client, &dial()?));
        }
    });
}

/// Copies both ways until each has ended.
fn join(one: &TcpStream, other: &TcpStream) -> io::Result<()> {
    fn pass(mut from: &TcpStream, mut to: &TcpStream) {
        // A broken stream is passed on as a closed one.
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    }
    one.set_nodelay(true)?;
    other.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(|| pass(one, other));
        pass(other, one);
    });
    Ok(())
}
