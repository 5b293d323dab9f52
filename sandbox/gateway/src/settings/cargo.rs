//! The settings of cargo.

use std::{collections::BTreeMap, path::Path};

use toml::{Table, Value};

use super::{SettingsCopy, reader::Reader};
use crate::registry::Credential;

const VARIABLE_PREFIX: &str = "CARGO_REGISTRIES_";
/// Cargo will not ask a private registry without a token. The gateway drops this one.
const STAND_IN_TOKEN: &str = "added-by-the-gateway";

pub(super) fn read(reader: &mut Reader<'_>) {
    let home = reader.path_in("CARGO_HOME").unwrap_or_else(|| reader.sources.home.join(".cargo"));
    let config = ["config", "config.toml"].iter().find_map(|name| reader.toml(home.join(name)));
    let config = config.unwrap_or_default();

    let http = |key| config.get("http")?.get(key)?.as_str();
    if let Some(url) = reader.variable("CARGO_HTTP_PROXY").or(http("proxy")) {
        reader.add_proxy(url);
        reader.set_variable("CARGO_HTTP_PROXY", None);
    }
    if let Some(file) = http("cainfo") {
        reader.add_ca_file(Path::new(file));
    }
    for url in fields(&config, "source", "registry").values() {
        reader.add_registry(url.trim_start_matches("sparse+"), None);
    }

    let mut indexes = fields(&config, "registries", "index");
    indexes.extend(variables(reader, "_INDEX"));
    if indexes.is_empty() {
        return;
    }
    let mut tokens = fields(&config, "registries", "token");
    for path in ["credentials.toml", "credentials"].map(|name| home.join(name)) {
        let Some(text) = reader.text(&path) else { continue };
        tokens.extend(fields(&text.parse().unwrap_or_default(), "registries", "token"));
        // Cargo stops at a file that it cannot open, even where a variable holds the token.
        let text = String::from("# The sandbox's gateway adds the tokens.\n");
        reader.settings.copies.push(SettingsCopy { path, variable: None, text, differs: true });
    }
    tokens.extend(variables(reader, "_TOKEN"));

    for (name, url) in indexes {
        let token = tokens.get(&name).and_then(|token| Credential::new(token));
        if token.is_some() {
            let mut set = |key: &str, value: &str| {
                reader.set_variable(&format!("{VARIABLE_PREFIX}{name}_{key}"), Some(value.into()));
            };
            set("TOKEN", STAND_IN_TOKEN);
            set("CREDENTIAL_PROVIDER", "cargo:token");
        }
        reader.add_registry(url.trim_start_matches("sparse+"), token);
    }
}

/// The `field` of each table in `section`, by that table's name as variables spell it.
fn fields(config: &Table, section: &str, field: &str) -> BTreeMap<String, String> {
    let tables = config.get(section).and_then(Value::as_table).into_iter().flatten();
    let named = |(name, table): (&String, &Value)| {
        Some((name.to_uppercase().replace('-', "_"), table.get(field)?.as_str()?.into()))
    };
    tables.filter_map(named).collect()
}

/// The same from the variables that end in `suffix`.
fn variables(reader: &Reader<'_>, suffix: &str) -> BTreeMap<String, String> {
    let named = |(name, value): (&str, &str)| {
        Some((name.strip_prefix(VARIABLE_PREFIX)?.strip_suffix(suffix)?.into(), value.into()))
    };
    reader.variables().filter_map(named).collect()
}
