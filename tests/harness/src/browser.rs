//! Headless Chromium, driven through its DevTools pipe.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdin, Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{TIMEOUT, eventually};

const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--no-first-run",
    "--hide-scrollbars",
    // It reaches nothing but loopback.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
];

/// A browser with a profile of its own, and one tab. Dropping it ends it.
pub struct Browser {
    process: Child,
    commands: ChildStdin,
    messages: Receiver<Value>,
    calls: u64,
    /// The DevTools session of the tab.
    session: Value,
    /// The events that have come so far.
    pub events: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    /// Starts the `chromium` on `PATH`, with these further flags.
    pub fn start(flags: &[&str]) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("sh");
        // Chromium reads commands from descriptor 3, and replies on 4.
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null"#, "sh"]);
        command
            .args(FLAGS)
            .args(flags)
            .arg(format!("--user-data-dir={}", profile.path().display()));
        if rustix::process::geteuid().is_root() {
            command.arg("--no-sandbox");
        }
        command.env_clear().env("HOME", profile.path()).env("LANG", "C.UTF-8");
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn().unwrap();
        let (commands, replies) = (process.stdin.take().unwrap(), process.stdout.take().unwrap());
        let (send, messages) = mpsc::channel();
        thread::spawn(move || {
            for message in BufReader::new(replies).split(0).map_while(Result::ok) {
                let _ = send.send(serde_json::from_slice(&message).unwrap_or_default());
            }
        });
        let (session, events) = (Value::Null, Vec::new());
        let mut browser =
            Self { process, commands, messages, calls: 0, session, events, _profile: profile };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = browser.call("Target.attachToTarget", attach)["sessionId"].take();
        browser
    }

    /// Calls a DevTools method of the tab, and returns its result.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.try_call(method, params).unwrap_or_else(|error| panic!("{method}: {error}"))
    }

    /// The value of a JavaScript expression in the tab. A promise is waited for.
    #[track_caller]
    pub fn eval(&mut self, expression: &str) -> Value {
        self.try_eval(expression).unwrap_or_else(|error| panic!("{expression}: {error}"))
    }

    /// Like [`eval`](Self::eval), for when the expression may throw or the page may be loading.
    #[track_caller]
    pub fn try_eval(&mut self, expression: &str) -> Result<Value, Value> {
        let params = json!({"expression": expression, "awaitPromise": true, "returnByValue": true});
        let mut reply = self.try_call("Runtime.evaluate", params)?;
        match reply["exceptionDetails"].take() {
            Value::Null => Ok(reply["result"]["value"].take()),
            exception => Err(exception),
        }
    }

    /// Waits for an event of which `pick` makes something.
    #[track_caller]
    pub fn event<T>(&mut self, method: &str, pick: impl Fn(&Value) -> Option<T>) -> T {
        eventually(method, || {
            self.events.extend(self.messages.try_iter());
            let mut events = self.events.iter().filter(|event| event["method"] == method);
            events.find_map(|event| pick(&event["params"]))
        })
    }

    #[track_caller]
    fn try_call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        if !self.session.is_null() {
            call["sessionId"] = self.session.clone();
        }
        // If this fails, so does the wait for the reply, which names the likely cause.
        let _ = self.commands.write_all(format!("{call}\0").as_bytes());
        loop {
            let Ok(mut message) = self.messages.recv_timeout(TIMEOUT) else {
                panic!("no reply to {method}; is chromium installed?")
            };
            if message["id"] != self.calls {
                self.events.push(message);
            } else if message["error"].is_null() {
                return Ok(message["result"].take());
            } else {
                return Err(message["error"].take());
            }
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Asked to close, it ends its own helper processes, which would else write to the profile.
        let _ = self.commands.write_all(b"{\"id\":0,\"method\":\"Browser.close\"}\0");
        while self.messages.recv_timeout(TIMEOUT).is_ok() {}
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
