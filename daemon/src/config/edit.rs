//! Changes `config.toml`, keeping the person's comments, line endings and link.

use std::path::Path;

use approvald_base::file::write_atomically;
use approvald_policy::{Mode, Permission, Rule};
use serde::Deserialize;
use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table, Value};

use super::{
    file,
    parse::{self, Fault},
};

/// One change to the file.
pub(crate) enum Edit {
    Mode(Mode),
    Sandbox(bool),
    Trust(String),
    Distrust(String),
    Permit(Permission),
    Withdraw(Permission),
    AddRule(Rule),
    RemoveRule(Rule),
}

impl Edit {
    /// The edit that gives `rule` in `project`, or else everywhere.
    pub(crate) fn granting(rule: Rule, project: Option<&Path>) -> Self {
        match (rule.permission(), project) {
            (Some(permission), None) => Self::Permit(permission.clone()),
            _ => Self::AddRule(Rule { project: project.map(Into::into), ..rule }),
        }
    }

    /// Makes all of `edits`, or leaves the file alone and says why.
    pub(super) fn apply(path: &Path, edits: impl IntoIterator<Item = Self>) -> Result<(), Fault> {
        let before = parse::read(path)?;
        let failed = |cause: &dyn std::fmt::Display| {
            Fault(format!("{} was not changed: {cause}", path.display()))
        };
        parse::parse::<toml::Table>(path, &before)?;
        let mut document: DocumentMut =
            parse::plain(&before).parse().map_err(|cause| failed(&cause))?;
        for edit in edits {
            edit.make(&mut document)
                .ok_or_else(|| failed(&"a setting in it has the wrong type"))?;
        }
        let mut after = document.to_string();
        if before.contains("\r\n") {
            after = after.replace('\n', "\r\n");
        }
        if before.starts_with(parse::BOM) {
            after.insert(0, parse::BOM);
        }
        parse::parse::<file::File>(path, &after)?;
        write_atomically(path, after.as_bytes()).map_err(|cause| failed(&cause))
    }

    fn make(self, document: &mut DocumentMut) -> Option<()> {
        match self {
            Self::Mode(mode) => {
                set(setting(document, "shell", "approval_mode")?, mode.name().into())
            }
            Self::Sandbox(enabled) => set(setting(document, "sandbox", "enabled")?, enabled.into()),
            Self::Trust(key) => add(trusted_commands(document)?, key),
            Self::Distrust(key) => {
                trusted_commands(document)?.retain(|known| known.as_str() != Some(&key))
            }
            Self::Permit(permission) => add(permissions(document)?, permission.into()),
            Self::Withdraw(permission) => permissions(document)?.retain(|known| {
                known.as_str().and_then(|name| name.parse().ok()).as_ref() != Some(&permission)
            }),
            Self::AddRule(rule) => {
                let rules = rules(document)?;
                if !rules.iter().any(|table| is(table, &rule)) {
                    rules.push(toml_edit::ser::to_document(&rule).ok()?.into_table());
                }
            }
            Self::RemoveRule(rule) => rules(document)?.retain(|table| !is(table, &rule)),
        }
        Some(())
    }
}

fn setting<'a>(document: &'a mut DocumentMut, table: &str, key: &str) -> Option<&'a mut Item> {
    let table = document.entry(table).or_insert_with(toml_edit::table).as_table_like_mut()?;
    Some(table.entry(key).or_insert(Item::Value(Array::new().into())))
}

fn set(item: &mut Item, mut value: Value) {
    if let Some(old) = item.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *item = Item::Value(value);
}

fn add(list: &mut Array, text: String) {
    if !list.iter().any(|known| known.as_str() == Some(&text)) {
        list.push(text);
    }
}

fn permissions(document: &mut DocumentMut) -> Option<&mut Array> {
    setting(document, "approval", "permissions")?.as_array_mut()
}

fn trusted_commands(document: &mut DocumentMut) -> Option<&mut Array> {
    setting(document, "shell", "trusted_commands")?.as_array_mut()
}

fn rules(document: &mut DocumentMut) -> Option<&mut ArrayOfTables> {
    let rules = document.entry("rule").or_insert_with(toml_edit::array);
    if let Some(inline) = rules.as_array() {
        let tables = inline.iter().map(|rule| Some(rule.as_inline_table()?.clone().into_table()));
        *rules = Item::ArrayOfTables(tables.collect::<Option<_>>()?);
    }
    rules.as_array_of_tables_mut()
}

fn is(table: &Table, rule: &Rule) -> bool {
    Rule::deserialize(toml_edit::de::Deserializer::from(DocumentMut::from(table.clone())))
        .is_ok_and(|found| found == *rule)
}
