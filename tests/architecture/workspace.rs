//! The packages of the workspace in the current directory, as `cargo metadata` lists them.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

pub struct Package {
    pub name: String,
    /// The top-level folder that holds it. Empty for the root package.
    pub folder: String,
    /// The crates that it links. Those of its tests and its build script are not among them.
    pub dependencies: Vec<String>,
    /// The root files of its library and executables, relative to the workspace.
    pub roots: Vec<PathBuf>,
}

impl Package {
    pub fn depends_on(&self, name: &str) -> bool {
        self.dependencies.iter().any(|dependency| dependency == name)
    }
}

pub fn packages() -> Vec<Package> {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let root = Path::new(text(&metadata["workspace_root"]));
    list(&metadata["packages"]).map(|package| read_package(package, root)).collect()
}

fn read_package(package: &Value, root: &Path) -> Package {
    let relative = |path: &Value| Path::new(text(path)).strip_prefix(root).unwrap().to_owned();
    let manifest = relative(&package["manifest_path"]);
    let folder = manifest.parent().unwrap().iter().next().unwrap_or_default();
    let linked = list(&package["dependencies"]).filter(|dependency| dependency["kind"].is_null());
    let shipped = list(&package["targets"])
        .filter(|target| list(&target["kind"]).any(|kind| kind == "lib" || kind == "bin"));
    Package {
        name: text(&package["name"]).to_owned(),
        folder: folder.to_str().unwrap().to_owned(),
        dependencies: linked.map(|dependency| text(&dependency["name"]).to_owned()).collect(),
        roots: shipped.map(|target| relative(&target["src_path"])).collect(),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}
