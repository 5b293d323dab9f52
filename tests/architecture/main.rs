//! The rules of docs/architecture.md that the compiler does not enforce.
#![cfg(test)]

mod cycles;
mod source;
mod workspace;

use crate::source::Crate;

/// The top-level folders whose crates the crates under `folder` may use.
fn may_use(folder: &str) -> &'static [&'static str] {
    match folder {
        "base" => &["base"],
        "proto" => &[],
        "sdk" => &["base", "proto"],
        "sandbox" => &["base", "proto", "sdk", "sandbox"],
        "daemon" => &["base", "proto", "sdk", "sandbox", "daemon"],
        "cli" => &["base", "proto", "sdk", "sandbox", "cli"],
        "tests" => &["base", "proto", "sdk"],
        // The root package holds the executables, where the daemon and the clients meet.
        "" => &["base", "proto", "sdk", "sandbox", "daemon", "cli", "tests"],
        other => panic!("say here which crates those under {other}/ may use"),
    }
}

#[track_caller]
fn assert_none(rule: &str, breaches: &[String]) {
    assert!(breaches.is_empty(), "{rule}:\n\n{}\n", breaches.join("\n"));
}

#[test]
fn crates_depend_on_each_other_in_one_direction() {
    let packages = workspace::packages();
    let mut breaches = Vec::new();
    for package in &packages {
        let used = packages.iter().filter(|other| package.depends_on(&other.name));
        for other in used.filter(|other| !may_use(&package.folder).contains(&&*other.folder)) {
            breaches.push(format!("{} depends on {}", package.name, other.name));
        }
    }
    assert_none("a crate uses one that it must not", &breaches);
}

#[test]
fn no_crate_has_a_cycle_among_its_modules() {
    let packages = workspace::packages();
    let roots = packages.iter().flat_map(|package| &package.roots);
    let cycles: Vec<String> = roots.flat_map(|root| cycles::find(&Crate::read(root))).collect();
    assert_none("modules depend on each other", &cycles);
}

#[test]
fn in_the_daemon_only_rpc_names_tonic() {
    let packages = workspace::packages();
    let in_daemon = packages.iter().filter(|package| package.folder == "daemon");
    let (mut in_rpc, mut elsewhere) = (Vec::new(), Vec::new());
    for root in in_daemon.flat_map(|package| &package.roots) {
        for (name, module) in &Crate::read(root).modules {
            let is_rpc = name.first().is_some_and(|top| top == "rpc");
            let found = if is_rpc { &mut in_rpc } else { &mut elsewhere };
            let of_tonic = module.mentions.iter().filter(|it| it.path[0].starts_with("tonic"));
            found.extend(of_tonic.map(ToString::to_string));
        }
    }
    assert!(!in_rpc.is_empty(), "the check no longer finds tonic even in rpc/");
    assert_none("tonic is named outside rpc/", &elsewhere);
}

/// daemon/policy/clippy.toml bans the methods that do I/O, such as `Path::exists`.
#[test]
fn the_policy_does_no_io() {
    const CRATES: [&str; 6] =
        ["approvald-base", "approvald-git", "approvald-redact", "rable", "serde", "thiserror"];
    /// The rest of that crate reads repositories.
    const PURE_IN_GIT: [&str; 2] = ["Setting", "hooks"];
    const IO_MODULES: [&str; 9] = [
        "approvald_base::clock",
        "approvald_base::file",
        "approvald_base::process",
        "std::env",
        "std::fs",
        "std::io",
        "std::os::unix::fs",
        "std::os::unix::net",
        "std::process",
    ];
    let packages = workspace::packages();
    let policy = packages.iter().find(|it| it.name == "approvald-policy").unwrap();

    let mut breaches = Vec::new();
    for name in policy.dependencies.iter().filter(|name| !CRATES.contains(&name.as_str())) {
        breaches.push(format!("it depends on {name}, which is not known to be free of I/O"));
    }
    for module in Crate::read(&policy.roots[0]).modules.values() {
        let does_io = module.mentions.iter().filter(|mention| match mention.path.as_slice() {
            [krate, item, ..] if krate == "approvald_git" => !PURE_IN_GIT.contains(&item.as_str()),
            path => {
                let path = path.join("::") + "::";
                IO_MODULES.iter().any(|io| path.starts_with(&format!("{io}::")))
            }
        });
        breaches.extend(does_io.map(ToString::to_string));
    }
    assert_none("the policy must learn about the machine through `Facts` alone", &breaches);
}
