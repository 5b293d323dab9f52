//! The variables that make tools use the gateway, and trust its certificate.

use std::{ffi::OsStr, fs, io, path::Path};

use approvald_gateway::{
    Authority, CA_VARIABLES, JAVA_STORE_PASSWORD, PROXY_USER, Settings, bundle,
};

use crate::{
    environment::{Changes, add_options},
    spec::SandboxSpec,
    user_dirs::UserDirs,
};

/// Yarn 2 and later reads only its own.
const PROXY_VARIABLES: &[&str] = &[
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "YARN_HTTPS_PROXY",
    "YARN_HTTP_PROXY",
    "http_proxy",
    "https_proxy",
];
/// The command's own servers are reached directly.
const NOT_PROXIED: &str = "localhost,.localhost,127.0.0.1,127.0.0.0/8,0.0.0.0,::1";
/// `JAVA_TOOL_OPTIONS` would reach every JVM, but each would also print it.
const JAVA_VARIABLES: &[&str] = &["GRADLE_OPTS", "MAVEN_OPTS", "SBT_OPTS"];
const ROOTS: &str = "roots.pem";
/// Node parses this file at each start, and adds it to its own roots.
const NODE_ROOTS: &str = "node.pem";
const JAVA_STORE: &str = "java.jks";
/// A request waits while its card does, and these tools would give up within a minute.
const TIMEOUTS: &[(&str, &str)] = &[
    ("CARGO_HTTP_TIMEOUT", "300"),
    ("PIP_DEFAULT_TIMEOUT", "300"),
    ("POETRY_REQUESTS_TIMEOUT", "300"),
    ("UV_HTTP_TIMEOUT", "300"),
    ("npm_config_fetch_timeout", "300000"),
];

fn set(changes: &mut Changes, name: &str, value: impl AsRef<OsStr>) {
    changes.insert(name.into(), Some(value.as_ref().into()));
}

/// Writes the files of roots to `dir`. They keep the person's own roots, for tunnels and for servers
/// on the loopback.
pub(super) fn write_roots(
    authority: &Authority,
    settings: &Settings,
    dir: &Path,
) -> io::Result<()> {
    fs::write(dir.join(ROOTS), bundle(authority, settings.ca_files()))?;
    fs::write(dir.join(NODE_ROOTS), bundle(authority, &settings.node_ca_file))?;
    fs::write(dir.join(JAVA_STORE), authority.java_store())
}

/// Names the files of [`write_roots`].
pub(super) fn trust(dirs: &UserDirs, dir: &Path, changes: &mut Changes) {
    // Each version of Yarn rejects the other's name.
    let of_yarn = ["YARN_HTTPS_CA_FILE_PATH", "YARN_CA_FILE_PATH"];
    for name in CA_VARIABLES.iter().chain(of_yarn.iter().filter(|it| dirs.variable(it).is_some())) {
        set(changes, name, dir.join(ROOTS));
    }
    set(changes, "NODE_EXTRA_CA_CERTS", dir.join(NODE_ROOTS));
}

/// Names the gateway at `port` as the proxy. `dir` holds the files of [`write_roots`].
pub(super) fn proxy(
    dirs: &UserDirs,
    spec: &SandboxSpec,
    port: u16,
    password: Option<&str>,
    dir: &Path,
    changes: &mut Changes,
) {
    let login = password.map(|password| format!("{PROXY_USER}:{password}@")).unwrap_or_default();
    for name in PROXY_VARIABLES {
        set(changes, name, format!("http://{login}127.0.0.1:{port}"));
    }
    set(changes, "NO_PROXY", NOT_PROXIED);
    set(changes, "no_proxy", NOT_PROXIED);
    // For Node's own `fetch`, and for Electron's download.
    set(changes, "NODE_USE_ENV_PROXY", "1");
    set(changes, "ELECTRON_GET_USE_PROXY", "1");
    set(changes, "GLOBAL_AGENT_HTTP_PROXY", format!("http://{login}127.0.0.1:{port}"));
    for (name, value) in TIMEOUTS.iter().filter(|(name, _)| dirs.variable(name).is_none()) {
        set(changes, name, value);
    }

    // Java takes no password for a proxy from its options, and the scripts split them at blanks.
    let store = dir.join(JAVA_STORE);
    let Some(store) = store.to_str().filter(|it| password.is_none() && !it.contains(' ')) else {
        return;
    };
    let options = format!(
        "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={port} -Dhttps.proxyHost=127.0.0.1 \
         -Dhttps.proxyPort={port} \
         -Daether.connector.http.useSystemProperties=true -Djavax.net.ssl.trustStore={store} \
         -Djavax.net.ssl.trustStorePassword={JAVA_STORE_PASSWORD}"
    );
    for name in JAVA_VARIABLES {
        add_options(dirs, spec, changes, name, &options);
    }
}
