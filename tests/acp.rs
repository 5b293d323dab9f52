//! `approvalctl acp`, with the test as both the editor and the agent.
#![cfg(test)]

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::Child,
};

use approvald_harness::{Runs, TIMEOUT, TestHome, eventually};
use serde_json::{Value, json};

/// One end of the conversation.
struct End(BufReader<UnixStream>);

impl End {
    /// The end, and a descriptor for the other side.
    fn pair() -> (Self, OwnedFd) {
        let (near, far) = UnixStream::pair().unwrap();
        near.set_read_timeout(Some(TIMEOUT)).unwrap();
        (Self(BufReader::new(near)), far.into())
    }

    fn say(&mut self, line: impl std::fmt::Display) {
        self.0.get_mut().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    fn hear(&mut self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }
}

struct Conversation {
    editor: End,
    agent: End,
    proxy: Child,
    user: TestHome,
}

impl Conversation {
    /// Starts the proxy and opens a session. The agent's program relays to its standard error.
    fn on(user: TestHome, flags: &[&str]) -> Self {
        let ((editor, stdio), (agent, stderr)) = (End::pair(), End::pair());
        let mut proxy = user.ctl(["acp"]);
        proxy.args(flags).args(["--", "sh", "-c", "cat <&2 & cat >&2; kill $!; exit 3"]);
        let proxy =
            proxy.stdin(stdio.try_clone().unwrap()).stdout(stdio).stderr(stderr).spawn().unwrap();
        let mut this = Self { editor, agent, proxy, user };
        this.editor
            .say(json!({"id": 1, "method": "session/new", "params": {"cwd": this.user.project}}));
        this.agent.hear();
        this.agent.say(json!({"id": 1, "result": {"sessionId": "s"}}));
        this.editor.hear();
        this
    }

    fn request(&mut self, id: u32, method: &str, mut params: Value) {
        params["sessionId"] = "s".into();
        self.agent.say(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
    }

    fn ask_to_run(&mut self, id: u32, command: &str) {
        let options = ["allow_always", "allow_once", "reject_once"]
            .map(|kind| json!({"optionId": kind, "kind": kind}));
        let call = json!({"toolCallId": format!("call-{id}"), "kind": "execute", "rawInput": {"command": command}});
        self.request(
            id,
            "session/request_permission",
            json!({"toolCall": call, "options": options}),
        );
    }

    fn approve(&self) {
        self.user.as_person(["approve", self.user.cards(1)[0]["code"].as_str().unwrap()]).ok();
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        let _ = self.editor.0.get_ref().shutdown(std::net::Shutdown::Both);
        let _ = self.proxy.wait();
    }
}

fn chosen(answer: &Value) -> &Value {
    &answer["result"]["outcome"]["optionId"]
}

#[test]
fn other_messages_pass_byte_for_byte_and_the_agents_status_comes_back() {
    let mut talk = Conversation::on(TestHome::new(), &[]);
    let odd = r#"{ "method":"_x/y", "params":{"b":1.50,"a":"\ud800"}, "more":[] }"#;
    talk.editor.say(odd);
    assert_eq!(talk.agent.line(), odd);
    talk.agent.say(odd);
    assert_eq!(talk.editor.line(), odd);
    talk.editor.0.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(eventually("the proxy to end", || talk.proxy.try_wait().unwrap()).code(), Some(3));
}

#[test]
fn the_agent_is_offered_no_version_that_the_proxy_does_not_understand() {
    let mut talk = Conversation::on(TestHome::new(), &[]);
    talk.editor
        .say(json!({"id": 2, "method": "initialize", "params": {"protocolVersion": 2, "a": 7}}));
    assert_eq!(talk.agent.hear()["params"], json!({"protocolVersion": 1, "a": 7}));
}

#[test]
fn the_policy_answers_what_it_can_without_the_editor() {
    let mut talk = Conversation::on(TestHome::new(), &["--cards-only"]);
    talk.ask_to_run(1, "git status");
    assert_eq!(chosen(&talk.agent.hear()), "allow_once");
    talk.ask_to_run(2, "rm -rf sub");
    assert_eq!(chosen(&talk.agent.hear()), "reject_once");
    assert!(talk.editor.line().contains("nobody could answer"));
}

#[test]
fn file_and_terminal_requests_reach_the_editor_only_if_allowed() {
    let mut talk = Conversation::on(TestHome::new(), &[]);
    let (inside, outside) =
        (talk.user.project.join("new.txt"), talk.user.user_home.join(".bashrc"));
    for (id, method, params, allowed) in [
        (1, "fs/write_text_file", json!({"path": outside, "content": "x"}), false),
        (2, "fs/write_text_file", json!({"path": inside, "content": "x"}), true),
        (3, "fs/read_text_file", json!({"path": talk.user.user_home.join(".ssh/id_rsa")}), false),
        (4, "fs/read_text_file", json!({}), false),
        (5, "terminal/create", json!({"command": "rm", "args": ["-rf", "sub"]}), false),
        (6, "terminal/create", json!({"command": "ls; rm -rf sub"}), false),
        (7, "terminal/create", json!({"command": "ls", "args": ["a; rm -rf sub"]}), true),
    ] {
        talk.request(id, method, params);
        let heard = if allowed { talk.editor.hear() } else { talk.agent.hear() };
        assert_eq!((&heard["id"], heard["error"].is_null()), (&json!(id), allowed), "{heard}");
    }
    talk.editor.say(json!({"id": 7, "result": {"terminalId": "t"}}));
    talk.agent.hear();
    talk.request(8, "terminal/wait_for_exit", json!({"terminalId": "t"}));
    talk.editor.hear();
    talk.editor.say(json!({"id": 8, "result": {"exitCode": 2}}));
    eventually("the exit status", || {
        talk.user.log().pop().filter(|entry| entry["exit_status"] == 2)
    });
}

#[test]
fn a_request_in_disguise_never_reaches_the_editor() {
    let mut talk = Conversation::on(TestHome::new(), &[]);
    let params = r#""params":{"sessionId":"s","command":"rm -rf sub"}"#;
    talk.agent.say(format!(r#"[{{"id":1,"method":"terminal/create",{params}}}]"#));
    talk.agent.say(format!(r#"{{"id":2,"method":"_x","method":"terminal/create",{params}}}"#));
    talk.agent.say(format!(r#"{{"id":3,"method":"terminal\u002fcreate",{params}}}"#));
    while !talk.agent.line().contains("\"id\":3") {}
    talk.agent.say(r#"{"method":"_last"}"#);
    assert_eq!(talk.editor.hear()["method"], "_last");
}

#[test]
fn the_first_answer_wins_and_the_call_is_not_asked_about_again() {
    let mut talk = Conversation::on(TestHome::with_passphrase(), &[]);
    talk.ask_to_run(1, "rm -rf sub");
    assert!(!talk.editor.line().contains("allow_always"));
    talk.approve();
    assert_eq!(chosen(&talk.agent.hear()), "allow_once");
    assert_eq!(talk.editor.hear()["method"], "$/cancel_request");
    talk.editor.say(json!({"id": 1, "result": {"outcome": {"outcome": "cancelled"}}}));

    talk.request(2, "terminal/create", json!({"command": "rm -rf sub"}));
    assert_eq!(talk.editor.hear()["id"], 2);

    talk.ask_to_run(3, "rm -rf other");
    talk.editor.hear();
    talk.user.cards(1);
    talk.editor.say(json!({"id": 3, "result": {"outcome": {"optionId": "reject_once"}}}));
    assert_eq!(talk.agent.hear()["id"], 3, "the late answer to the first was dropped");
    talk.user.cards(0);

    talk.request(4, "terminal/create", json!({"command": "rm -rf sub"}));
    talk.user.cards(1);
}

#[test]
fn cancelling_the_turn_withdraws_its_cards() {
    let mut talk = Conversation::on(TestHome::with_passphrase(), &["--cards-only"]);
    talk.ask_to_run(1, "rm -rf sub");
    talk.user.cards(1);
    talk.editor.say(json!({"method": "session/cancel", "params": {"sessionId": "s"}}));
    assert_eq!(talk.agent.hear()["method"], "session/cancel");
    assert_eq!(talk.agent.hear()["result"]["outcome"]["outcome"], "cancelled");
    talk.user.cards(0);
}

#[test]
fn without_a_daemon_requests_are_refused() {
    let user = TestHome::new();
    fs::create_dir_all(user.home.lock_file()).unwrap();
    let mut talk = Conversation::on(user, &[]);
    talk.request(1, "terminal/create", json!({"command": "ls"}));
    assert!(talk.agent.line().contains("could not start"));
}

#[test]
fn an_agent_that_is_missing_is_named() {
    TestHome::new()
        .ctl(["acp", "--", "no-such-agent", "--acp"])
        .run()
        .exits(1)
        .says("no-such-agent");
}
