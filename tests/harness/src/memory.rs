//! Large requests of the shapes that cost most, and the memory that they take. Linux only.

use std::{
    fs,
    io::Write,
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use approvald_sdk::{
    Request,
    blocking::Asker,
    proto::{Access, Fetch, FileAccess, Files, action::Kind},
};
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::{Value, json};

use crate::{Runs, TestHome};

/// How many times its own size a request may take, in the hook and again in the daemon.
pub const MAX_MEMORY_FACTOR: u64 = 10;
/// The cap counts the stacks of threads that the daemon starts, though little of them is touched.
const STACK_ALLOWANCE: u64 = 256 << 20;
/// A debug build is slow over megabytes.
const TIMEOUT: Duration = Duration::from_secs(300);

/// One large request.
pub enum LargeRequest {
    /// A call of Claude Code's, through the hook: the tool, and its input as JSON.
    Hooked(&'static str, String),
    /// One that no hook would send.
    Direct(Box<Request>),
}

/// What a request took.
#[derive(Debug)]
pub struct MemoryUse {
    /// The hook's peak of resident bytes.
    pub hook: u64,
    /// By how many resident bytes the daemon's peak grew.
    pub daemon: u64,
    /// The hook's answer, or the SDK's result.
    pub answer: String,
}

/// Makes a request of about the given size.
pub type MakeRequest = fn(usize) -> LargeRequest;

/// The shapes, by name.
pub const LARGE_REQUESTS: &[(&str, MakeRequest)] = &[
    ("an MCP call of tiny numbers", |size| mcp(size, "0,")),
    ("an MCP call of tiny objects", |size| mcp(size, r#"{"":0},"#)),
    ("an MCP call of tiny texts", |size| mcp(size, r#""\n","#)),
    ("a command of tiny words", |size| command(fill(size, "a;"))),
    ("a command of tiny lines", |size| command(fill(size, "a\n"))),
    ("a command of tabs", |size| command(fill(size, "a\t\t\t"))),
    ("a command of secrets", |size| command(fill(size, "TOKEN=abcd "))),
    ("a write that is allowed", |size| write("new.txt", fill(size, "0123456789\n"))),
    ("a write of tiny lines", |size| write("../outside", fill(size, "a\n"))),
    ("an edit of tiny lines", |size| {
        let [old, new] = ["a\n", "b\n"].map(|line| fill(size / 2, line));
        hooked("Edit", json!({"file_path": "../outside", "old_string": old, "new_string": new}))
    }),
    ("a command of control characters", |size| {
        LargeRequest::Direct(Request::shell(fill(size, "a\u{1}"), "/").into())
    }),
    ("a description of control characters", |size| {
        let description = fill(size, "\u{1}");
        LargeRequest::Direct(Request { description, ..Request::shell("git push", "/") }.into())
    }),
    ("a query of control characters", |size| {
        direct(Kind::Fetch(Fetch { urls: Vec::new(), query: fill(size, "a\u{1}") }))
    }),
    ("as many addresses as may be, and a query", |size| {
        let url = |n| format!("https://host{n}.example/{}", "a".repeat(180));
        let query = fill(size - (2 << 20), "a");
        direct(Kind::Fetch(Fetch { urls: (0..10_000).map(url).collect(), query }))
    }),
    ("as many writes as may be", |size| writes(&"a".repeat(190), size / 10_000 - 220)),
    ("paths of control characters", |size| writes(&fill(size / 10_000 - 20, "a\u{1}/"), 0)),
    ("millions of empty items", |size| {
        direct(Kind::Files(Files { accesses: vec![FileAccess::default(); size / 2] }))
    }),
];

fn fill(size: usize, unit: &str) -> String {
    unit.repeat(size / unit.len())
}

fn mcp(size: usize, item: &str) -> LargeRequest {
    LargeRequest::Hooked("mcp__demo__call", format!(r#"{{"items":[{}0]}}"#, fill(size, item)))
}

fn hooked(tool: &'static str, input: Value) -> LargeRequest {
    LargeRequest::Hooked(tool, input.to_string())
}

fn command(line: String) -> LargeRequest {
    hooked("Bash", json!({"command": line}))
}

fn write(path: &str, content: String) -> LargeRequest {
    hooked("Write", json!({"file_path": path, "content": content}))
}

/// 10,000 writes, each of `bytes` to a path that ends in `name`.
fn writes(name: &str, bytes: usize) -> LargeRequest {
    let file = |n| FileAccess {
        path: format!("/{n}/{name}"),
        access: Access::Write.into(),
        new_text: fill(bytes, "a\n"),
        ..FileAccess::default()
    };
    direct(Kind::Files(Files { accesses: (0..10_000).map(file).collect() }))
}

fn direct(action: Kind) -> LargeRequest {
    LargeRequest::Direct(Request::new(action, "/").into())
}

/// Puts `request` to a new daemon, reads its card whole if it raises one, and denies that. The hook
/// and the daemon run under a cap of [`MAX_MEMORY_FACTOR`] times `size`, and die if they pass it.
pub fn memory_use(request: LargeRequest, size: usize) -> MemoryUse {
    let cap = MAX_MEMORY_FACTOR * size as u64;
    let user = TestHome::with_passphrase();
    let daemon = user.daemon_pid();
    // What the daemon sets up once, for its first card, is not this request's.
    let (asker, code) = user.queued(["--", "TOKEN=abcd git push"]);
    user.ctl(["deny", &code]).run().ok();
    asker.finish();
    limit_data(daemon, status_bytes(daemon, "VmData").unwrap() + cap + STACK_ALLOWANCE);
    // This resets the peak, which the hashing of the passphrase has raised.
    fs::write(format!("/proc/{daemon}/clear_refs"), "5").unwrap();
    let before = status_bytes(daemon, "VmRSS").unwrap();

    let (hook, answer) = thread::scope(|scope| {
        let asking = scope.spawn(|| match request {
            LargeRequest::Hooked(tool, input) => through_hook(&user, tool, &input, cap),
            LargeRequest::Direct(request) => {
                let decision = Asker::connect(&user.home).unwrap().ask(*request);
                (0, format!("{:?}", decision.map(|decision| decision.outcome())))
            }
        });
        let began = Instant::now();
        while !asking.is_finished() && began.elapsed() < TIMEOUT {
            if let Some(code) = user.ctl(["--json", "queue"]).run().json()[0]["code"].as_str() {
                user.ctl(["--json", "show", code]).stdout(Stdio::null()).status().unwrap();
                user.ctl(["deny", code]).run().ok();
            }
            thread::sleep(Duration::from_millis(100));
        }
        asking.join().unwrap()
    });
    assert_eq!(user.daemon_pid(), daemon, "the daemon died");
    MemoryUse { hook, daemon: status_bytes(daemon, "VmHWM").unwrap() - before, answer }
}

fn through_hook(user: &TestHome, tool: &str, input: &str, cap: u64) -> (u64, String) {
    let mut payload = user.claude_payload("large", "");
    payload["tool_name"] = tool.into();
    payload["tool_input"] = "INPUT".into();
    let payload = payload.to_string().replace("\"INPUT\"", input);

    let mut command = user.hook("claude");
    let mut hook = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    limit_data(hook.id(), cap);
    hook.stdin.take().unwrap().write_all(payload.as_bytes()).unwrap();
    let mut peak = 0;
    // A process that has exited shows no memory any more.
    while let Some(so_far) = status_bytes(hook.id(), "VmHWM") {
        peak = so_far;
        thread::sleep(Duration::from_millis(1));
    }
    let output = hook.wait_with_output().unwrap();
    assert!(output.status.success(), "the hook died: {}", output.status);
    (peak, String::from_utf8(output.stdout).unwrap())
}

fn limit_data(pid: u32, bytes: u64) {
    let limit = Rlimit { current: Some(bytes), maximum: Some(bytes) };
    prlimit(Pid::from_raw(pid.cast_signed()), Resource::Data, limit).unwrap();
}

fn status_bytes(pid: u32, field: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib =
        status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().nth(1)?;
    Some(kib.parse::<u64>().ok()? << 10)
}
