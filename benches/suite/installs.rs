//! Cold installs from the public registries, confined and bare. It needs the network.

use std::{env, path::PathBuf, process::Command, time::Duration};

use approvald_harness::{Runs, TestHome};

use crate::measure::{figure, installed, timed};

const ROUNDS: usize = 5;
const PACKAGE_JSON: (&str, &str) = (
    "package.json",
    r#"{"devDependencies": {"prettier": "3.5.3", "vite": "6.3.5", "vitest": "3.2.4"}}"#,
);
const REQUIREMENTS: (&str, &str) =
    ("requirements.txt", "httpx==0.28.1\npytest==8.3.5\nrich==14.0.0\nruff==0.11.13");
const CARGO_TOML: (&str, &str) = (
    "Cargo.toml",
    "[package]\nname = 'a'\nedition = '2021'\n[lib]\npath = 'README.md'\n[dependencies]\nclap = '4'\ntokio = { version = '1', features = ['full'] }",
);
/// The program that each needs, its file and its line.
const INSTALLS: &[(&str, (&str, &str), &str)] = &[
    ("npm", PACKAGE_JSON, "npm install --no-audit"),
    ("pnpm", PACKAGE_JSON, "pnpm install"),
    ("python3", REQUIREMENTS, "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt"),
    ("uv", REQUIREMENTS, "uv venv && uv pip install -r requirements.txt"),
    ("cargo", CARGO_TOML, "cargo fetch"),
];

pub fn run() {
    for (program, file, line) in INSTALLS {
        if installed(program).is_none() {
            figure(program, "not installed");
            continue;
        }
        let (mut bare, mut confined): (Vec<_>, Vec<_>) =
            (0..ROUNDS).map(|_| (cold(*file, line, false), cold(*file, line, true))).unzip();
        let [bare, confined] = [&mut bare, &mut confined].map(|times| {
            times.sort();
            times[ROUNDS / 2].as_secs_f64()
        });
        let ratio = confined / bare;
        figure(
            program,
            format_args!("bare {bare:5.2} s   confined {confined:5.2} s   {ratio:.2} times"),
        );
    }
}

/// Times `line` in a new home, whose caches are empty.
fn cold((name, text): (&str, &str), line: &str, is_confined: bool) -> Duration {
    let user = TestHome::new();
    user.write(name, text);
    user.config("approval.permissions = ['packages']");
    // The daemon's start and its probe are no part of an install.
    user.ctl(["status"]).run().ok();
    let mut command = if is_confined { user.ctl(["run", "--"]) } else { bash(&user) };
    let reaches_out = |name: &str| {
        ["CERT", "CA_BUNDLE", "PROXY"].iter().any(|it| name.to_uppercase().contains(it))
    };
    let rustup = env::var_os("RUSTUP_HOME").map(PathBuf::from);
    command.arg(line).envs(env::vars().filter(|(name, _)| reaches_out(name)));
    command.env("RUSTUP_HOME", rustup.unwrap_or_else(|| env::home_dir().unwrap().join(".rustup")));
    timed(|| drop(command.run().ok()))
}

fn bash(user: &TestHome) -> Command {
    let mut command = user.command("bash");
    command.arg("-c");
    command
}
