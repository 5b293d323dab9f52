//! What the readers of each tool's settings share.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use approvald_base::{file::read_bounded, places::is_secret_variable};
use toml::{Table, Value};

use super::{CA_VARIABLES, Settings, SettingsCopy, Sources, ini};
use crate::registry::{Credential, Registry, without_login};

const MAX_FILE_BYTES: u64 = 1 << 20;
/// Where systems keep their roots. The first that exists counts.
const SYSTEM_BUNDLES: &[&str] = &[
    "etc/ssl/certs/ca-certificates.crt",
    "etc/pki/tls/certs/ca-bundle.crt",
    "etc/ssl/ca-bundle.pem",
    "etc/ssl/cert.pem",
];
/// Settings that the gateway takes over, or that lead to a credential.
const GATEWAYS_KEYS: &[&str] = &[
    "always-auth",
    "authenticate",
    "ca",
    "ca[]",
    "cafile",
    "cainfo",
    "cert",
    "certfile",
    "client-cert",
    "http-proxy",
    "https-proxy",
    "keyfile",
    "keyring-provider",
    "no-proxy",
    "noproxy",
    "otp",
    "proxy",
    "username",
];

pub(super) struct Reader<'a> {
    pub sources: Sources<'a>,
    pub settings: Settings,
}

impl<'a> Reader<'a> {
    pub fn new(sources: Sources<'a>) -> Self {
        Self { sources, settings: Settings::default() }
    }

    /// The proxy and the roots that every tool goes by.
    pub fn read_general(&mut self) {
        let first =
            |names: &[&str]| names.iter().find_map(|name| self.variable(name)).map(String::from);
        let http = first(&["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"]);
        let https = first(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]);
        let exceptions = first(&["no_proxy", "NO_PROXY"]);
        self.settings.proxies = super::Proxies { http, https, exceptions };

        let mut bundles = SYSTEM_BUNDLES.iter().map(|path| self.sources.root.join(path));
        if let Some(bundle) = bundles.find(|path| path.exists()) {
            self.add_ca_file(&bundle);
        }
        let mut named: Vec<&str> =
            CA_VARIABLES.iter().filter_map(|name| self.variable(name)).collect();
        named.sort_unstable();
        named.dedup();
        for file in named {
            self.add_ca_file(Path::new(file));
        }
        let for_node = self.variable("NODE_EXTRA_CA_CERTS");
        self.settings.node_ca_file = for_node.and_then(|file| self.add_ca_file(Path::new(file)));
    }

    /// Go's own file shows in the sandbox, where the gateway makes up for a login that is left out.
    pub fn read_go(&mut self) {
        let file = self.path_in("GOENV").unwrap_or_else(|| self.config_dir().join("go/env"));
        let entries = ini::parse(&self.text(&file).unwrap_or_default(), false);
        let in_file =
            entries.iter().rfind(|entry| entry.key == "GOPROXY").map(|it| it.value.as_str());
        if let Some(list) = self.variable("GOPROXY").or(in_file) {
            self.add_registries(list);
            self.set_variable("GOPROXY", Some(without_logins(list)));
        }
    }

    /// The value of a variable that is set and not empty.
    pub fn variable(&self, name: &str) -> Option<&'a str> {
        self.sources.variables.get(OsStr::new(name))?.to_str().filter(|value| !value.is_empty())
    }

    pub fn variables(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let variables = self.sources.variables.iter();
        variables.filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?)))
    }

    pub fn set_variable(&mut self, name: &str, value: Option<String>) {
        self.settings.variables.insert(name.into(), value);
    }

    pub fn path_in(&self, variable: &str) -> Option<PathBuf> {
        self.variable(variable).and_then(|path| self.absolute(path))
    }

    /// A relative path would lead into the project.
    pub fn absolute(&self, path: &str) -> Option<PathBuf> {
        let path = path.strip_prefix("~/").map_or(path.into(), |rest| self.sources.home.join(rest));
        path.is_absolute().then_some(path)
    }

    pub fn config_dir(&self) -> PathBuf {
        self.path_in("XDG_CONFIG_HOME").unwrap_or_else(|| self.sources.home.join(".config"))
    }

    /// Where `file` really is, unless confined code could have written it or a link on the way.
    fn trusted(&self, file: &Path) -> Option<PathBuf> {
        let real = file.exists().then(|| file.canonicalize().ok())??;
        ((self.sources.is_trusted)(file) && (self.sources.is_trusted)(&real)).then_some(real)
    }

    pub fn text(&self, file: &Path) -> Option<String> {
        let bytes = read_bounded(&self.trusted(file)?, MAX_FILE_BYTES).ok()?;
        Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
    }

    pub fn add_ca_file(&mut self, file: &Path) -> Option<PathBuf> {
        let real = self.trusted(&self.absolute(file.to_str()?)?)?;
        if !self.settings.ca_files.contains(&real) {
            self.settings.ca_files.push(real.clone());
        }
        Some(real)
    }

    /// A tool's own proxy serves for all, where no variable names one.
    pub fn add_proxy(&mut self, url: &str) {
        if !matches!(url, "" | "false" | "null") {
            self.settings.proxies.http.get_or_insert_with(|| url.into());
            self.settings.proxies.https.get_or_insert_with(|| url.into());
        }
    }

    /// Adds the registry at `url`. `credential` counts if the URL holds no login.
    pub fn add_registry(&mut self, url: &str, credential: Option<Credential>) {
        if let Some(mut registry) = Registry::at(url) {
            registry.credential = registry.credential.or(credential);
            self.settings.registries.push(registry);
        }
    }

    pub fn add_registries(&mut self, list: &str) {
        for url in list.split(is_separator) {
            self.add_registry(url, None);
        }
    }

    /// Reads a file in the INI format, and notes its copy. Comments are left out, since they may hold
    /// an old token.
    pub fn ini(
        &mut self,
        path: PathBuf,
        variable: Option<&'static str>,
        is_pips: bool,
    ) -> Vec<ini::Entry> {
        let Some(original) = self.text(&path) else { return Vec::new() };
        let entries = ini::parse(&original, is_pips);
        let shown = |entry: &ini::Entry| {
            Some(ini::Entry { value: shown_value(&entry.key, &entry.value)?, ..entry.clone() })
        };
        let kept: Vec<_> = entries.iter().filter_map(shown).collect();
        let differs = kept != entries || original.contains(['#', ';']);
        self.settings.copies.push(SettingsCopy {
            path,
            variable,
            text: ini::write(&kept),
            differs,
        });
        entries
    }

    /// Reads a file in the TOML format, and notes its copy.
    pub fn toml(&mut self, path: PathBuf) -> Option<Table> {
        let table: Table = self.text(&path)?.parse().ok()?;
        let mut kept = table.clone();
        kept.retain(keep_shown);
        let (text, differs) = (kept.to_string(), kept != table);
        self.settings.copies.push(SettingsCopy { path, variable: None, text, differs });
        Some(table)
    }

    /// Changes the variable `name`, which holds the setting `key`, as that setting would be in a copy.
    pub fn copy_variable(&mut self, name: &str, key: &str, value: &str) {
        let shown = shown_value(key, value);
        if shown.as_deref() != Some(value) {
            self.set_variable(name, shown);
        }
    }
}

/// The value that confined code may see for the setting `key`.
fn shown_value(key: &str, value: &str) -> Option<String> {
    let key = key.to_ascii_lowercase();
    if key.starts_with("//") || GATEWAYS_KEYS.contains(&key.replace('_', "-").as_str()) {
        return None;
    }
    // A scope may have any name.
    let is_secret_key = !key.ends_with(":registry") && is_secret_variable(&key.replace('-', "_"));
    if is_secret_key && !matches!(value, "true" | "false") {
        return None;
    }
    // Without its registry, a tool would fetch a stranger's package of the same name from the public one.
    if value.contains("://") {
        return Some(without_logins(value));
    }
    // No shorter value is recognised as a secret, and the scan takes time.
    (value.len() < 20 || approvald_redact::mask(value) == value).then(|| value.into())
}

/// Leaves in `value` what confined code may see. False if that is nothing.
fn keep_shown(key: &str, value: &mut Value) -> bool {
    match value {
        // Its program would look for a key store that the sandbox hides.
        _ if key.ends_with("credential-providers") || key == "credential-provider" => return false,
        Value::String(text) => match shown_value(key, text) {
            Some(shown) => *text = shown,
            None => return false,
        },
        Value::Array(items) => items.retain_mut(|item| keep_shown(key, item)),
        // What a build is given is no setting of a registry.
        Value::Table(_) if matches!(key, "alias" | "build" | "profile" | "target") => {}
        Value::Table(table) => table.retain(keep_shown),
        _ => {}
    }
    true
}

fn is_separator(character: char) -> bool {
    character.is_whitespace() || matches!(character, ',' | '|')
}

/// A list of URLs without their logins.
pub(super) fn without_logins(list: &str) -> String {
    let mut plain = String::new();
    let mut start = 0;
    // A password may hold a separator, so a URL lasts until the next one starts.
    for (at, _) in list.match_indices("://").skip(1) {
        let end = list[start..at].rfind(is_separator).map_or(at, |offset| start + offset);
        plain += &without_login(&list[start..end]);
        start = end;
    }
    plain + &without_login(&list[start..])
}
