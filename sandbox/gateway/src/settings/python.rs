//! The settings of pip and uv.

use std::path::Path;

use toml::{Table, Value};

use super::reader::Reader;
use crate::registry::Credential;

/// The settings of both that list indexes.
const INDEX_KEYS: &[&str] =
    &["default-index", "extra-index-url", "find-links", "index", "index-url"];

pub(super) fn read(reader: &mut Reader<'_>) {
    let (home, root) = (reader.sources.home, reader.sources.root);
    let pip_files = [
        root.join("etc/xdg/pip/pip.conf"),
        root.join("etc/pip.conf"),
        home.join(".pip/pip.conf"),
        home.join("Library/Application Support/pip/pip.conf"),
        reader.config_dir().join("pip/pip.conf"),
    ];
    for path in pip_files.into_iter().chain(reader.path_in("PIP_CONFIG_FILE")) {
        for entry in reader.ini(path, Some("PIP_CONFIG_FILE"), true) {
            apply(reader, &entry.key.to_lowercase().replace('_', "-"), &entry.value);
        }
    }

    let uv_files = [root.join("etc/uv/uv.toml"), reader.config_dir().join("uv/uv.toml")];
    for path in uv_files.into_iter().chain(reader.path_in("UV_CONFIG_FILE")) {
        if let Some(table) = reader.toml(path) {
            apply_table(reader, &table);
        }
    }

    for (name, value) in reader.variables() {
        let Some(key) = name.strip_prefix("PIP_").or_else(|| name.strip_prefix("UV_")) else {
            continue;
        };
        let key = key.to_lowercase().replace('_', "-");
        if apply(reader, &key, value) {
            reader.copy_variable(name, &key, value);
        }
    }
}

/// False if the gateway has no use for the setting.
fn apply(reader: &mut Reader<'_>, key: &str, value: &str) -> bool {
    match key {
        "proxy" | "https-proxy" => reader.add_proxy(value),
        "cert" => _ = reader.add_ca_file(Path::new(value)),
        "keyring-provider" => {}
        _ if INDEX_KEYS.contains(&key) => {
            for index in value.split_whitespace() {
                // uv takes `name=URL`.
                match index.split_once('=').filter(|(name, _)| !name.contains(':')) {
                    Some((name, url)) => add_named(reader, name, url),
                    None => reader.add_registry(index, None),
                }
            }
        }
        _ => return false,
    }
    true
}

fn apply_table(reader: &mut Reader<'_>, table: &Table) {
    for (key, value) in table {
        for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            match item {
                Value::String(text) => _ = apply(reader, key, text),
                Value::Table(index) if key == "index" => {
                    let field = |name| index.get(name).and_then(Value::as_str).unwrap_or_default();
                    add_named(reader, field("name"), field("url"));
                }
                Value::Table(for_pip) if key == "pip" => apply_table(reader, for_pip),
                _ => {}
            }
        }
    }
}

/// An index with a name takes its login from two variables.
fn add_named(reader: &mut Reader<'_>, name: &str, url: &str) {
    let name = name.to_uppercase().replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    let [user, password] = ["USERNAME", "PASSWORD"].map(|part| {
        let variable = format!("UV_INDEX_{name}_{part}");
        reader.variable(&variable).inspect(|_| reader.set_variable(&variable, None))
    });
    let has_login = user.is_some() || password.is_some();
    let login = Credential::basic(user.unwrap_or_default(), password.unwrap_or_default());
    reader.add_registry(url, login.filter(|_| has_login));
}
