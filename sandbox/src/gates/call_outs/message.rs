//! What a stand-in and the supervisor say to each other. The stand-in first sends its three streams.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::net::UnixStream,
    path::PathBuf,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

const MAX_BYTES: u64 = 4 << 20;

/// A call, in confined code's own words.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Call {
    /// The program's name, and its arguments.
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    pub variables: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) enum Reply {
    /// The stand-in is to run the real program, in the sandbox.
    RunInside,
    /// It has run outside, or was refused, and has this status.
    Ended(u8),
}

pub(super) fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    stream.write_all(&line)
}

pub(super) fn receive<T: DeserializeOwned>(stream: &UnixStream) -> io::Result<T> {
    let mut line = Vec::new();
    BufReader::new(stream.take(MAX_BYTES)).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}
