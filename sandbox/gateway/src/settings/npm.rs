//! The settings of npm, which pnpm, Yarn and Bun read too.

use std::{collections::BTreeMap, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{ini::unquoted, reader::Reader};
use crate::registry::{Credential, without_login};

const PUBLIC_REGISTRY: &str = "https://registry.npmjs.org/";
const SYSTEM_FILES: &[&str] =
    &["etc/npmrc", "usr/etc/npmrc", "usr/local/etc/npmrc", "opt/homebrew/etc/npmrc"];
const VARIABLE_PREFIX: &str = "npm_config_";
/// Other tools' variables for the registry.
const REGISTRY_VARIABLES: &[&str] =
    &["BUN_CONFIG_REGISTRY", "COREPACK_NPM_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "YARN_REGISTRY"];

/// The settings by key, with variables filled in.
type Values = BTreeMap<String, String>;

pub(super) fn read(reader: &mut Reader<'_>) {
    let values = values(reader);
    let value = |key: &str| values.get(key).map(String::as_str);
    let default = value("registry").unwrap_or(PUBLIC_REGISTRY);
    reader.add_registry(default, credential(&values, ""));
    for (key, url) in &values {
        if key.ends_with(":registry") {
            reader.add_registry(url, None);
        }
    }
    // A credential's key starts with its registry, less the scheme: `//host/folder/:_authToken`.
    let mut places: Vec<&str> =
        values.keys().filter_map(|key| Some(key.strip_prefix("//")?.rsplit_once(':')?.0)).collect();
    places.dedup();
    for place in places {
        let Some(credential) = credential(&values, &format!("//{place}:")) else { continue };
        let plain = format!("http://{}", place.split('/').next().unwrap_or_default());
        let is_plain = |(key, url): (&String, &String)| {
            let url = without_login(url);
            let rest = url.strip_prefix(&plain);
            key.ends_with("registry") && rest.is_some_and(|it| it.is_empty() || it.starts_with('/'))
        };
        let scheme = if values.iter().any(is_plain) { "http" } else { "https" };
        reader.add_registry(&format!("{scheme}://{place}"), Some(credential));
    }

    if let Some(url) = value("https-proxy").or(value("proxy")) {
        reader.add_proxy(url);
    }
    if let Some(hosts) = value("noproxy") {
        reader.settings.proxies.exceptions.get_or_insert_with(|| hosts.into());
    }
    if let Some(file) = value("cafile") {
        reader.add_ca_file(Path::new(file));
    }
    reader.settings.pnpm_store = value("store-dir").and_then(|dir| reader.absolute(dir));
    for name in REGISTRY_VARIABLES {
        if let Some(url) = reader.variable(name) {
            reader.add_registry(url, None);
            reader.copy_variable(name, "registry", url);
        }
    }
    read_yarn(reader);
}

/// The system's files, then the person's, then the variables. A later one counts.
fn values(reader: &mut Reader<'_>) -> Values {
    let named = |key: &str| {
        let name = format!("{VARIABLE_PREFIX}{key}");
        reader.path_in(&name).or_else(|| reader.path_in(&name.to_uppercase()))
    };
    let system = SYSTEM_FILES.iter().map(|path| reader.sources.root.join(path));
    let mut files: Vec<_> = system.chain(named("globalconfig")).map(|path| (path, None)).collect();
    files.push((reader.config_dir().join("pnpm/rc"), None));
    let own = named("userconfig").unwrap_or_else(|| reader.sources.home.join(".npmrc"));
    files.push((own, Some("npm_config_userconfig")));

    let mut values = Values::new();
    for (path, variable) in files {
        for entry in reader.ini(path, variable, false) {
            let key = unquoted(&entry.key);
            let is_credential = key.starts_with(['/', '_']);
            let value = filled_in(reader, unquoted(&entry.value), is_credential);
            values.insert(filled_in(reader, key, false), value);
        }
    }
    for (name, value) in reader.variables() {
        let Some((prefix, key)) = name.split_at_checked(VARIABLE_PREFIX.len()) else { continue };
        if prefix.eq_ignore_ascii_case(VARIABLE_PREFIX) {
            let is_verbatim = key.starts_with(['/', '_']);
            let key = if is_verbatim { key.into() } else { key.to_lowercase().replace('_', "-") };
            reader.copy_variable(name, &key, value);
            values.insert(key, value.into());
        }
    }
    values
}

/// `text` with the value of each `${NAME}`. The variables in a credential are kept from confined code.
fn filled_in(reader: &mut Reader<'_>, text: &str, is_credential: bool) -> String {
    let mut pieces = text.split("${");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_once('}').unwrap_or(("", piece));
        let name = name.trim_end_matches('?');
        if let Some(value) = reader.variable(name) {
            filled += value;
            if is_credential && !matches!(name, "HOME" | "USER") {
                reader.set_variable(name, None);
            }
        }
        filled += rest;
    }
    filled
}

/// The credential in the keys that start with `prefix`.
fn credential(values: &Values, prefix: &str) -> Option<Credential> {
    let value = |key: &str| values.get(&format!("{prefix}{key}")).filter(|it| !it.is_empty());
    if let Some(token) = value("_authToken") {
        Credential::new(&format!("Bearer {token}"))
    } else if let Some(login) = value("_auth") {
        Credential::new(&format!("Basic {login}"))
    } else {
        let password = BASE64_STANDARD.decode(value("_password")?).ok()?;
        Credential::basic(value("username")?, &String::from_utf8_lossy(&password))
    }
}

/// The default registry of Yarn 2 and later. Its file stays hidden, so a variable names the registry.
fn read_yarn(reader: &mut Reader<'_>) {
    let text = reader.text(&reader.sources.home.join(".yarnrc.yml")).unwrap_or_default();
    let value =
        |key: &str| text.lines().find_map(|line| Some(unquoted(line.strip_prefix(key)?.trim())));
    let Some(url) = value("npmRegistryServer:") else { return };
    let token = value("npmAuthToken:").map(|token| filled_in(reader, token, true));
    reader.add_registry(url, token.and_then(|token| Credential::new(&format!("Bearer {token}"))));
    if reader.variable("YARN_NPM_REGISTRY_SERVER").is_none() {
        reader.set_variable("YARN_NPM_REGISTRY_SERVER", Some(without_login(url)));
    }
}
