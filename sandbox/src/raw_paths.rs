//! Serialises a list of paths, some of which may not be UTF-8. Serde's own form refuses those.

use std::{
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::PathBuf,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Deserialize, Serialize)]
#[serde(untagged)]
enum RawPath {
    Text(String),
    Bytes(Vec<u8>),
}

pub(crate) fn serialize<S: Serializer>(paths: &[PathBuf], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(paths.iter().map(|path| match path.to_str() {
        Some(text) => RawPath::Text(text.into()),
        None => RawPath::Bytes(path.as_os_str().as_bytes().into()),
    }))
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
    let paths = Vec::<RawPath>::deserialize(from)?.into_iter().map(|path| match path {
        RawPath::Text(text) => text.into(),
        RawPath::Bytes(bytes) => OsString::from_vec(bytes).into(),
    });
    Ok(paths.collect())
}
