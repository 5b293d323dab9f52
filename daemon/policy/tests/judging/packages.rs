//! Which installs run confined, and what their card opens.

use approvald_policy::{
    Action, Cause, Need, Request,
    Verdict::{Allow, Ask, Confine, Deny},
};

use crate::sample::{Sample, rule};

#[test]
fn an_install_into_the_project_runs_confined_with_only_the_registries_open() {
    let sample = Sample::new();
    for line in [
        "npm ci",
        "npm view react version",
        "pnpm add -D vitest",
        "corepack yarn install",
        "bun add zod",
        "npx -y cowsay",
        "npx cowsay@1 hi",
        "pnpm dlx create-vite",
        "uv sync",
        "uv pip install six",
        "uv run --with six python a.py",
        "uv run pip install six",
        "uvx ruff==0.5 check",
        "pipx run black .",
        "poetry install",
        ".venv/bin/pip install -e .",
        "timeout 60 .venv/bin/python -m pip install six",
        "source .venv/bin/activate && pip install six",
        "pip install --target vendor six",
        "pip index versions six",
        "cargo add itoa",
        "go mod tidy",
    ] {
        let judgement = sample.shell(line);
        assert_eq!((judgement.verdict, judgement.conditions.confined), (Ask, true), "{line}");
        assert_eq!(judgement.conditions.opens, [Need::Packages], "{line}");
    }
    sample.expect(Confine, &["npm ls -g", "npx tsc", "corepack pnpm test"]);
}

#[test]
fn a_global_install_is_a_card_that_says_it_runs_outside() {
    let sample = Sample::new();
    for line in [
        "npm install -g typescript",
        "npm -g install typescript",
        "yarn global add typescript",
        "bun upgrade",
        "pip install six",
        "python3 -m pip install six",
        ".venv/bin/pip install --user six",
        "source ~/envs/main/bin/activate && pip install six",
        "uv pip install --system six",
        "uv tool install ruff",
        "uv python install 3.13",
        "cargo install ripgrep",
        "go install a.example/tool@latest",
    ] {
        let judgement = sample.shell(line);
        assert_eq!((judgement.verdict, judgement.conditions.confined), (Ask, false), "{line}");
        assert!(judgement.reasons.iter().any(|it| it.cause == Cause::NotConfinable), "{line}");
    }
}

#[test]
fn publishing_keeps_its_own_reason_behind_a_package_runner() {
    let sample = Sample::new();
    for line in [
        "corepack npm publish",
        "npx npm@11 publish",
        "uvx twine upload dist/a.whl",
        "deno publish",
    ] {
        assert!(
            sample.shell(line).reasons.iter().any(|it| it.cause == Cause::RemoteLoss),
            "{line}"
        );
    }
}

#[test]
fn pip_is_the_projects_where_its_environment_comes_first_on_the_path() {
    let mut sample = Sample::new();
    sample.write(".venv/bin/pip", "#!");
    let search_path = format!("{}/.venv/bin:/usr/bin", sample.root.display());
    let request = Request { search_path, ..sample.request("pip install six") };
    assert!(sample.judge(&request).conditions.confined);
}

#[test]
fn a_rule_for_a_registrys_host_holds_although_packages_are_allowed() {
    let mut sample = Sample::new();
    sample.settings.rules = vec![
        rule("action = 'deny'; host = 'pypi.org'"),
        rule("action = 'ask'; host = '*.crates.io'"),
    ];
    let verdict = |host: &str| sample.call(Action::Gate(Need::Registry(host.into()))).verdict;
    assert_eq!(
        ["pypi.org", "index.crates.io", "proxy.golang.org"].map(verdict),
        [Deny, Ask, Allow]
    );
}
