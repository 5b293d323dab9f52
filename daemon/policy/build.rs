//! Compiles `catalogue/*.toml` into static tables, so that nothing is parsed at start-up.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

#[expect(dead_code, reason = "the crate reads more of a table than this script does")]
#[path = "src/catalogue/format.rs"]
mod format;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    program: Vec<format::Table>,
}

#[expect(clippy::disallowed_methods, reason = "the ban on I/O is for the judge")]
fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=catalogue");
    let mut paths: Vec<PathBuf> = Vec::new();
    for file in fs::read_dir("catalogue")? {
        paths.push(file?.path());
    }
    paths.sort();
    let mut tables = Vec::new();
    for path in paths {
        let file = toml::from_str::<File>(&fs::read_to_string(&path)?);
        tables.extend(file.map_err(|error| format!("{}: {error}", path.display()))?.program);
    }

    let mut code = String::from("static ENTRIES: &[Entry<'static>] = &[\n");
    let mut index = BTreeMap::<&str, Vec<usize>>::new();
    for (number, table) in tables.iter().enumerate() {
        table.check()?;
        if table.allow.is_empty() && table.confine.is_empty() && table.ask.is_empty() {
            return Err(format!("program {:?} has no examples", table.name).into());
        }
        let (names, path) = table.name.split_once(' ').unwrap_or((&table.name, ""));
        for name in names.split('|') {
            index.entry(name).or_default().push(number);
        }
        let flags = table.flags.split_whitespace().collect::<Vec<_>>().join(" ");
        let traits: String = table.traits.iter().map(|it| format!("Trait::{it:?},")).collect();
        let reader = table.reader.map_or("None".into(), |it| format!("Some(Reader::{it:?})"));
        writeln!(
            code,
            "Entry {{ path: {path:?}, does: Does::{:?}, flags: {flags:?}, operands: {:?}, \
             traits: &[{traits}], reader: {reader} }},",
            table.does, table.operands,
        )?;
    }
    code.push_str("];\nstatic INDEX: &[(&str, &[u16])] = &[\n");
    for (name, entries) in index {
        writeln!(code, "({name:?}, &{entries:?}),")?;
    }
    code.push_str("];\n");
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("catalogue.rs"), code)?)
}
