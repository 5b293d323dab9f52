//! The person's own settings for package managers: registries, credentials, a proxy and a company's CA.
//!
//! They come from the home, the system's folders and the variables, and never from a file that
//! confined code can write. Confined code gets copies, with the registries and without the rest.

mod cargo;
mod ini;
mod netrc;
mod npm;
mod python;
mod reader;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
};

use hyper_util::client::proxy::matcher::Matcher;

use crate::{
    host::{Endpoint, Origin},
    registry::{self, Credential, Registry},
};

/// The variables that name a file of roots to trust in place of the system's.
pub const CA_VARIABLES: &[&str] = &[
    "AWS_CA_BUNDLE",
    "BUNDLE_SSL_CA_CERT",
    "CARGO_HTTP_CAINFO",
    "CONDA_SSL_VERIFY",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HEX_CACERTS_PATH",
    "HTTPLIB2_CA_CERTS",
    "NIX_SSL_CERT_FILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];

/// Where settings are looked for.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    /// The person's home.
    pub home: &'a Path,
    /// The root of the system's folders.
    pub root: &'a Path,
    /// The person's variables.
    pub variables: &'a BTreeMap<OsString, OsString>,
    /// Whether a file, whose path holds no link, is out of confined code's reach.
    pub is_trusted: &'a dyn Fn(&Path) -> bool,
}

/// What confined code reads in place of one settings file.
#[derive(Clone, Debug)]
pub struct SettingsCopy {
    /// Where the tool looks for it.
    pub path: PathBuf,
    /// The variable that makes the tool read another file in its place, if there is one.
    pub variable: Option<&'static str>,
    /// The settings, less credentials, proxies and CAs.
    pub text: String,
    /// Whether any setting was left out or changed.
    pub differs: bool,
}

/// What the person's settings say.
#[derive(Debug, Default)]
pub struct Settings {
    /// The files to show confined code.
    pub copies: Vec<SettingsCopy>,
    /// The variables that confined code gets with another value, or not at all.
    pub variables: BTreeMap<String, Option<String>>,
    /// Where pnpm is told to keep its store.
    pub pnpm_store: Option<PathBuf>,
    /// The roots that Node trusts besides its own.
    pub node_ca_file: Option<PathBuf>,
    registries: Vec<Registry>,
    ca_files: Vec<PathBuf>,
    proxies: Proxies,
}

#[derive(Default)]
struct Proxies {
    http: Option<String>,
    https: Option<String>,
    exceptions: Option<String>,
}

/// A proxy's URL may hold a password.
impl std::fmt::Debug for Proxies {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Proxies").finish_non_exhaustive()
    }
}

impl Settings {
    /// Reads them. What cannot be read or understood names no registry.
    pub fn read(sources: Sources<'_>) -> Self {
        let mut reader = reader::Reader::new(sources);
        reader.read_general();
        npm::read(&mut reader);
        python::read(&mut reader);
        cargo::read(&mut reader);
        reader.read_go();
        netrc::read(&mut reader);
        reader.settings
    }

    /// The registries on this machine's loopback.
    pub fn loopback_registries(&self) -> Vec<Endpoint> {
        let endpoints = self.registries.iter().map(|registry| registry.origin.endpoint.clone());
        let mut local: Vec<_> = endpoints.filter(|endpoint| endpoint.host.is_loopback()).collect();
        local.sort_by_key(|endpoint| endpoint.port);
        local.dedup_by_key(|endpoint| endpoint.port);
        local
    }

    /// The files of roots that the system and the person's settings trust.
    pub fn ca_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.ca_files.iter()
    }

    pub(crate) fn has_registry_at(&self, endpoint: &Endpoint) -> bool {
        self.registries.iter().any(|registry| registry.origin.endpoint == *endpoint)
    }

    pub(crate) fn has_registry_for(&self, origin: &Origin, path: &str) -> bool {
        self.registries.iter().any(|registry| registry.serves(origin, path))
    }

    pub(crate) fn credential_for(&self, origin: &Origin, path: &str) -> Option<&Credential> {
        registry::credential_for(&self.registries, origin, path)
    }

    /// A proxy that cannot be understood is an error, since going round it may be forbidden.
    pub(crate) fn proxies(&self) -> Result<Matcher, &'static str> {
        let Proxies { http, https, exceptions } = &self.proxies;
        let [http, https, exceptions] =
            [http, https, exceptions].map(|it| it.clone().unwrap_or_default());
        let matcher = Matcher::builder().http(http).https(https).no(exceptions).build_strict();
        matcher.map_err(|_| "the proxy in the user's settings is not a valid URL")
    }
}
