//! Real package managers install confined from a private registry, and the project then works outside.

use std::{
    env, fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
};

use approvald_harness::{Output, Runs, TestHome};

use super::{
    bash, confined, older_system,
    registry::{Registry, TOKEN},
    user,
};

/// This account's toolchains, which the user's own home lacks.
fn with_toolchains(mut command: Command) -> Command {
    let rustup = env::var_os("RUSTUP_HOME").map(PathBuf::from);
    command.env("RUSTUP_HOME", rustup.unwrap_or_else(|| env::home_dir().unwrap().join(".rustup")));
    command
}

/// Runs `line` for a person who has allowed packages.
#[track_caller]
fn install(user: &TestHome, line: &str) -> Output {
    let config = fs::read_to_string(user.home.config_file()).unwrap();
    user.config(&format!("approval.permissions = ['packages']\n{config}"));
    let output = with_toolchains(user.ctl(["run", "--", line])).run().ok();
    user.config(&config);
    assert!(!output.stderr.contains("approvald:"), "{output:#?}");
    assert!(!user.user_home.join("escaped").exists());
    output
}

#[track_caller]
fn outside(user: &TestHome, line: &str) -> Output {
    with_toolchains(bash(user, line)).run().ok()
}

/// A user of each kind of system, with a registry.
fn systems() -> impl Iterator<Item = (TestHome, Registry)> {
    let systems = [user, || older_system(Path::new("/var/tmp"))].into_iter().map(|make| make());
    systems.map(|user| {
        let registry = Registry::start(&user);
        (user, registry)
    })
}

#[test]
fn npm_runs_install_scripts_confined_and_keeps_a_cache_of_its_own() {
    for (user, registry) in systems() {
        registry.add_npm(&user, "gear");
        user.write("package.json", "{}");
        install(&user, "npm install gear");
        assert!(user.project.join("node_modules/gear/ran").exists());
        outside(&user, "node -p 'require(\"gear\")'").says("gear works");
        assert!(!user.user_home.join(".npm").exists());

        let requests = registry.received().len();
        install(&user, "npm ci --offline");
        assert_eq!(registry.received().len(), requests);
    }
}

#[test]
fn maven_gradle_and_nuget_keep_what_they_add_and_read_the_persons_caches_below_that() {
    for (user, _) in systems() {
        let wrapper = "wrapper/dists/gradle-9-bin/0a1b";
        for file in [
            ".m2/repository/theirs",
            ".gradle/caches/modules-2/theirs",
            &format!(".gradle/{wrapper}/gradle-9/theirs"),
            &format!(".gradle/{wrapper}/gradle-9-bin.zip.ok"),
            ".nuget/packages/theirs",
        ] {
            user.write(user.user_home.join(file), "");
        }
        let script = format!(
            r#"set -e
            option() {{ tr ' ' '\n' <<<"$MAVEN_OPTS" | sed -n "s/^-Dmaven.repo.$1=//p"; }}
            wrapper=$GRADLE_USER_HOME/{wrapper}
            ls "$(option local.tail)/theirs" "$GRADLE_RO_DEP_CACHE/modules-2/theirs" \
                "$NUGET_FALLBACK_PACKAGES/theirs" "$wrapper"/gradle-9{{/theirs,-bin.zip.ok}}
            for own in "$(option local)" "$wrapper" "$NUGET_PACKAGES" "$DENO_DIR"; do
                mkdir -p "$own"; "$1" "$own/added"
            done"#
        );
        user.write("caches.sh", script);
        install(&user, "bash caches.sh touch");
        install(&user, "bash caches.sh cat");
        assert_eq!(outside(&user, "find ~/.m2 ~/.gradle ~/.nuget -name added").stdout, "");
    }
}

#[test]
fn confined_code_reads_where_the_registries_are_and_none_of_their_tokens() {
    let user = user();
    let registry = Registry::start(&user);
    registry.add_npm(&user, "gear");
    registry.add_wheel(&user, "gear");
    registry.add_crate(&user);
    let script = "env; cat ~/.npmrc ~/.config/pip/pip.conf ~/.config/uv/uv.toml ~/.cargo/*.toml; grep -R '' ~/.approvald";
    let mut command = confined(&user, &format!("{script}; true"));
    let url = format!("http://ada:{TOKEN}@{}/other/", registry.address);
    let seen = command
        .env("PIP_EXTRA_INDEX_URL", &url)
        .env("npm_config__authToken", TOKEN)
        .run()
        .ok()
        .stdout;
    assert!(!seen.contains(TOKEN), "{seen}");
    for setting in [
        "registry=http://",
        "index-url=http://",
        "url = \"http://",
        "sparse+http://",
        "INDEX_URL=http://",
    ] {
        assert!(seen.contains(&format!("{setting}{}/", registry.address)), "{setting} in {seen}");
    }
}

#[test]
fn pnpm_goes_on_inside_and_outside_with_what_the_other_has_installed() {
    for (user, registry) in systems() {
        ["one", "two", "three", "four"].iter().for_each(|name| registry.add_npm(&user, name));
        user.write("package.json", "{}");
        install(&user, "pnpm add one");
        user.write("break.sh", "echo broken >> node_modules/two/index.js");
        // This links files from the person's store, which confined code must not change.
        outside(&user, "pnpm add two");
        install(&user, "pnpm add three && pnpm remove one && sh break.sh");
        outside(&user, "pnpm add four && node -p 'require(\"three\")'").says("three works");
        outside(&user, "! grep -r broken ~/.local/share/pnpm/store");
    }
}

#[test]
fn pip_installs_into_the_projects_environment() {
    let user = user();
    Registry::start(&user).add_wheel(&user, "gear");
    install(&user, "python3 -m venv .venv && .venv/bin/pip install gear");
    outside(&user, ".venv/bin/python -m gear").says("gear works");
    assert!(!user.user_home.join(".cache/pip").exists());
}

#[test]
fn uv_goes_on_inside_and_outside_with_what_the_other_has_installed() {
    for (user, registry) in systems() {
        ["one", "two", "three"].iter().for_each(|name| registry.add_wheel(&user, name));
        user.write(
            "pyproject.toml",
            "[project]\nname = \"sample\"\nversion = \"1\"\nrequires-python = \">=3.9\"",
        );
        outside(&user, "uv add one");
        user.ctl(["run", "--", "uv run python -m one"]).run().ok().says("one works");
        install(&user, "uv add two && uv remove one");
        install(&user, "uv run --with three python -m three").says("three works");
        outside(&user, "uv sync --check --offline && .venv/bin/python -m two").says("two works");
        outside(&user, "! grep -rIl approvald/sandbox .venv uv.lock");
    }
}

#[test]
fn uv_run_updates_an_environment_that_was_made_outside() {
    let user = user();
    let registry = Registry::start(&user);
    ["one", "two"].iter().for_each(|name| registry.add_wheel(&user, name));
    let depend_on = |list: &str| {
        let project = "[project]\nname = 'sample'\nversion = '1'\nrequires-python = '>=3.9'";
        user.write("pyproject.toml", format!("{project}\ndependencies = {list}"));
    };
    depend_on("['one']");
    outside(&user, "uv sync");
    depend_on("['one', 'two']");
    install(&user, "uv run python -m two").says("two works");
}

#[test]
fn cargo_builds_outside_on_what_it_has_built_inside() {
    for (user, registry) in systems() {
        registry.add_crate(&user);
        user.write("Cargo.toml", "[package]\nname = \"sample\"\nedition = \"2021\"");
        user.write("src/main.rs", "fn main() { println!(\"{}\", gear::TEXT) }");
        install(&user, "cargo add --registry team gear");
        install(&user, "cargo run").says("gear works");
        install(&user, "cargo clean && cargo run --offline").says("gear works");
        assert_eq!(fs::read_dir(user.user_home.join(".cargo/registry")).unwrap().count(), 0);

        let output = outside(&user, "cargo run");
        assert!(
            output.stdout.contains("gear works") && !output.stderr.contains("Compiling"),
            "{output:#?}"
        );
    }
}

#[test]
fn what_cargo_has_fetched_outside_needs_no_card_inside() {
    for (user, registry) in systems() {
        registry.add_crate(&user);
        user.write("Cargo.toml", "[package]\nname = \"sample\"\nedition = \"2021\"");
        user.write("src/main.rs", "fn main() { println!(\"{}\", gear::TEXT) }");
        outside(&user, "cargo add --registry team gear && cargo run");
        let output = with_toolchains(user.ctl(["run", "--", "cargo run"])).run().ok();
        assert!(
            output.stdout.contains("gear works") && !output.stderr.contains("Compiling"),
            "{output:#?}"
        );
    }
}

#[test]
fn go_downloads_what_is_new_and_takes_what_was_fetched_outside() {
    let project = || {
        let user = user();
        let registry = Registry::start(&user);
        registry.add_module(&user);
        user.write("go.mod", "module sample\ngo 1.19\n");
        user.write(
            "main.go",
            "package main\nimport \"team.test/gear\"\nfunc main() { print(gear.Text) }",
        );
        (user, registry)
    };
    let (user, _registry) = project();
    install(&user, "go get team.test/gear@v1.0.0 && go run .").says("gear works");
    assert!(!user.user_home.join("go/pkg/mod").exists());

    let (user, registry) = project();
    outside(&user, "GOPROXY=file://$HOME/served go get team.test/gear@v1.0.0");
    user.ctl(["run", "--", "go run ."]).run().ok().says("gear works");
    assert_eq!(registry.received(), [""; 0]);
}

#[test]
fn only_this_projects_poetry_environment_in_the_home_can_be_changed() {
    let user = user();
    let hash = "import base64, hashlib, os; print(base64.urlsafe_b64encode(hashlib.sha256(os.getcwdb()).digest()).decode()[:8])";
    let hash = user.command("python3").args(["-c", hash]).run().ok().stdout;
    let environments = [hash.trim(), "AAAAAAAA"]
        .map(|it| format!(".cache/pypoetry/virtualenvs/sample-{it}-py3.11"));
    environments.iter().for_each(|dir| user.write(format!("../{dir}/pyvenv.cfg"), ""));
    confined(&user, "for dir in \"$POETRY_VIRTUALENVS_PATH\"/*; do touch $dir/new; done").run();
    assert_eq!(
        environments.map(|dir| user.user_home.join(dir).join("new").exists()),
        [true, false]
    );
}

#[test]
fn a_program_on_the_path_works_wherever_in_the_home_it_really_lies() {
    let user = user();
    let home = &user.user_home;
    let program = |path: &str, text: &str| {
        user.write(home.join(path), text);
        fs::set_permissions(home.join(path), fs::Permissions::from_mode(0o755)).unwrap();
    };
    program("dotfiles/scripts/lone", "#!/bin/sh\necho lone works");
    program(
        "apps/tool-2/bin/tool",
        "#!/bin/sh\ncat \"$(dirname \"$(realpath \"$0\")\")/../lib/text\"",
    );
    user.write("../apps/tool-2/lib/text", "tool works\n");
    outside(
        &user,
        "python3 -m venv --without-pip ~/envs/a && echo 'print(\"script works\")' > $(echo ~/envs/a/lib/*/site-packages)/own.py",
    );
    program("bin/script", &format!("#!{}/envs/a/bin/python\nimport own", home.display()));
    for private in ["dotfiles/scripts/notes", "apps/notes", "notes"] {
        user.write(home.join(private), "private");
    }
    let links = [
        ("bin/lone", "../dotfiles/scripts/lone"),
        ("apps/current", "tool-2"),
        ("bin/tool", "../apps/current/bin/tool"),
        ("bin/notes", "../notes"),
    ];
    links.iter().for_each(|(link, target)| symlink(target, home.join(link)).unwrap());

    let path = format!("{}/bin:{}", home.display(), env::var("PATH").unwrap());
    // The second command goes by what the first has found.
    for _ in 0..2 {
        let script = "lone; tool; script; cat ~/dotfiles/scripts/notes ~/apps/notes ~/bin/notes";
        let output = confined(&user, script).env("PATH", &path).run();
        assert_eq!(output.stdout, "lone works\ntool works\nscript works\n", "{output:#?}");
    }
}
