//! Checks the judge's proofs against the kernel: what it calls read-only is run under strace.

use std::{collections::BTreeSet, fs, path::Path};

use approvald_harness::{Runs, TestHome};

/// System calls that change a file or reach another process, whatever their arguments.
const CHANGING: &str = "bind chmod chown connect creat fchmod fchmodat fchown fchownat kill link \
    linkat mkdir mkdirat mknodat rename renameat renameat2 rmdir symlink symlinkat truncate unlink \
    unlinkat utimensat";

/// The programs whose examples may go untraced, because CI does not install them. Any other program
/// that is missing fails the test.
const OPTIONAL: &str = "fd gh rtk sw_vers tree";

/// The catalogue's `allow` examples.
fn allowed_examples() -> Vec<String> {
    let mut examples = Vec::new();
    for file in
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/daemon/policy/catalogue")).unwrap()
    {
        let file: toml::Table = fs::read_to_string(file.unwrap().path()).unwrap().parse().unwrap();
        for entry in file["program"].as_array().unwrap() {
            let allowed = entry.get("allow").and_then(toml::Value::as_array).into_iter().flatten();
            examples.extend(allowed.map(|example| example.as_str().unwrap().to_owned()));
        }
    }
    examples
}

/// The calls of `command` that a proof rules out. The error names a program that is not installed.
fn violations(site: &TestHome, command: &str) -> Result<Vec<String>, String> {
    let log = site.user_home.join("trace");
    let traced =
        format!("trace=execve,open,openat,{}", CHANGING.replace(' ', ",")).replace(',', ",?");
    let mut strace = site.command("strace");
    strace.args(["-f", "-qq", "-z", "-e", &traced, "-o"]).arg(&log).args([
        "/bin/bash",
        "-c",
        command,
    ]);
    let stderr = strace.run().stderr;
    if let Some((before, _)) = stderr.split_once(": command not found") {
        return Err(before.rsplit(' ').next().unwrap().to_owned());
    }
    let named: BTreeSet<&str> = command.split([' ', '\'', '/']).chain(["bash"]).collect();
    let forbidden = |line: &&str| {
        let Some((call, arguments)) = line.split_once('(') else { return false };
        let path = arguments.split('"').nth(1).unwrap_or_default();
        // git refreshes its index's cached file times, which changes no content.
        let harmless = path.starts_with("/dev/") || path.contains(".git/index");
        match call.rsplit(' ').next().unwrap() {
            "execve" => !is_expected(path, &named),
            "open" | "openat" => {
                !harmless
                    && ["O_WRONLY", "O_RDWR", "O_CREAT"].iter().any(|it| arguments.contains(it))
            }
            "bind" => !arguments.contains("AF_NETLINK"),
            call => !harmless && CHANGING.split(' ').any(|it| it == call),
        }
    };
    Ok(fs::read_to_string(log).unwrap().lines().filter(forbidden).map(str::to_owned).collect())
}

/// The programs that a line names, and those that the system's own wrappers start.
fn is_expected(path: &str, named: &BTreeSet<&str>) -> bool {
    let name = Path::new(path).file_name().unwrap().to_str().unwrap();
    let helps = |helper: &str, program: &str| name == helper && named.contains(program);
    named.contains(name) || helps("gzip", "zcat")
}

fn project() -> TestHome {
    let site = TestHome::new();
    for file in ["README.md", "notes.txt", "src/main.rs", ".env"] {
        site.write(file, "fn main() {}\n");
    }
    site.write("package.json", "{}");
    site.write(".gitignore", ".env\n");
    let start = "git init -q && git add . && git -c user.name=S -c user.email=s@example.com commit -qm Start";
    site.command("sh").args(["-c", start]).run().ok();
    site
}

#[test]
fn what_is_proved_read_only_writes_nothing_connects_nowhere_and_starts_no_other_program() {
    let site = project();
    let (mut traced, mut faults) = (0, Vec::new());
    for example in allowed_examples() {
        let judgement = site.ctl(["check", "--json", "--", &example]).run().ok().json();
        let parts = judgement["parts"].as_array().unwrap();
        let mut causes = parts.iter().flat_map(|part| part["causes"].as_array().unwrap());

        if !causes.all(|cause| cause == "read-only") {
            continue;
        }
        match violations(&site, &example) {
            Ok(found) => {
                traced += 1;
                faults.extend(found.into_iter().map(|call| format!("{example}: {call}")));
            }
            Err(missing) if OPTIONAL.split(' ').any(|name| name == missing) => {}
            Err(missing) => {
                faults.push(format!("{example}: install {missing}, or list it as optional"))
            }
        }
    }
    println!("traced {traced} examples");
    assert!(faults.is_empty() && traced >= 80, "traced {traced}\n{}", faults.join("\n"));
}

#[test]
fn the_trace_sees_a_write_and_an_unnamed_program() {
    let site = project();
    for command in ["sort -o sorted notes.txt", "sed -n '1e i\"\"d' notes.txt"] {
        assert!(!violations(&site, command).unwrap().is_empty(), "{command}");
    }
}
