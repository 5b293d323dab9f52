//! Real projects pass their tests confined, from clean, with no settings.

use std::{env, path::PathBuf};

use approvald_harness::{Output, Runs, TestHome};

use super::user;

/// Runs `line` with this account's toolchains, which the user's own home lacks.
fn passes(user: &TestHome, line: &str) -> Output {
    let mut command = user.ctl(["run", "--", line]);
    for (name, place) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
        command.env(
            name,
            env::var_os(name).map_or(env::home_dir().unwrap().join(place), PathBuf::from),
        );
    }
    let output = command.run().ok();
    assert_eq!(user.log().pop().unwrap()["outcome"], "confined");
    assert!(!output.stderr.contains("approvald:"), "{output:#?}");
    output
}

#[test]
fn cargo_builds_and_tests_with_a_fetched_dependency() {
    let user = user();
    // approvald itself needs this crate, so it has been fetched.
    user.write(
        "Cargo.toml",
        "[package]\nname = \"sample\"\nedition = \"2024\"\n[dependencies]\nhex = \"0.4\"",
    );
    let packages = include_str!("../../../Cargo.lock").split("\n\n");
    let hex: String = packages.filter(|package| package.contains("name = \"hex\"")).collect();
    let own = "[[package]]\nname = \"sample\"\nversion = \"0.0.0\"\ndependencies = [\"hex\"]";
    user.write("Cargo.lock", format!("version = 4\n\n{hex}\n\n{own}\n"));
    user.write("build.rs", "fn main() {}");
    user.write("src/lib.rs", "#[test]\nfn encodes() { assert_eq!(hex::encode(\"a\"), \"61\"); }");
    passes(&user, "cargo test").says("test encodes ... ok");
}

#[test]
fn npm_runs_node_tests_with_a_loopback_server() {
    let user = user();
    user.write("package.json", r#"{"name": "sample", "scripts": {"test": "node --test"}}"#);
    user.write(
        "server.test.js",
        r#"require("node:test")("serves", async () => {
             const server = require("node:http").createServer((_, reply) => reply.end("hi"));
             await new Promise((done) => server.listen(0, "127.0.0.1", done));
             const reply = await fetch(`http://127.0.0.1:${server.address().port}`);
             require("node:assert").equal(await reply.text(), "hi");
             server.closeAllConnections();
             server.close();
           });"#,
    );
    passes(&user, "npm test").says("pass 1");
}

#[test]
fn pytest_runs_with_a_loopback_server_and_worker_processes() {
    let user = user();
    let tests = [
        "import http.server, multiprocessing, threading, urllib.request",
        "def test_serves():",
        "    server = http.server.HTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler)",
        "    threading.Thread(target=server.serve_forever, daemon=True).start()",
        "    url = f'http://localhost:{server.server_port}/README.md'",
        "    assert b'Sample' in urllib.request.urlopen(url).read()",
        "def test_shares(tmp_path):",
        "    with multiprocessing.Manager() as manager, multiprocessing.Pool(2) as pool:",
        "        assert list(manager.list(pool.map(abs, [-1, -2]))) == [1, 2]",
    ];
    user.write("test_sample.py", tests.join("\n"));
    passes(&user, "pytest -q").says("2 passed");
}
