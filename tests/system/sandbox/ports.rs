//! The gate to a loopback port that something outside listens on.

use std::{io::Write, net::TcpListener, thread};

use approvald_harness::Runs;

use super::agent::{Agent, free_port};

/// A server outside, which greets each client.
fn server() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = client.write_all(b"hello\n");
        }
    });
    port
}

fn read_from(port: u16) -> String {
    format!("cat < /dev/tcp/127.0.0.1/{port}\n")
}

#[test]
fn a_connection_is_held_for_a_card_that_opens_that_port_alone() {
    let (agent, first, second) = (Agent::new(), server(), server());
    let mut running = agent.start_script(&[first, first, second].map(read_from).concat());
    let card = agent.allow("once");
    assert_eq!(card["preview"], "bash script.sh");
    assert!(card["reasons"][0].as_str().unwrap().contains(&format!("port {first}, where system-")));
    assert_eq!([running.line(), running.line()], ["hello\n"; 2]);
    agent.deny();
    let output = running.finish().exits(1).says("Connection refused");
    assert_eq!(output.says(&format!("allow port:{second}")).stdout, "");
}

#[test]
fn a_port_that_nothing_listens_on_raises_no_card() {
    let agent = Agent::new();
    let output = agent.start_script(&read_from(free_port())).finish().exits(1);
    assert!(!output.says("Connection refused").stderr.contains("approvald"));
}

#[test]
fn a_card_that_nobody_sees_stops_the_command_which_then_asks_before_it_starts() {
    let (agent, port) = (Agent::new(), server());
    agent.user.config("[approval]\ntimeout_secs = 1\n");
    let stopped = agent.start_script(&format!("{}sleep 60", read_from(port))).finish();
    assert_ne!(stopped.says("Nobody answered, so it was stopped").code, 0);

    agent.user.config("");
    agent.user.write("script.sh", read_from(port));
    let (running, card) = agent.start_allowed("bash script.sh");
    assert!(card["reasons"].to_string().contains(&format!("port {port}")), "{card}");
    assert_eq!(running.finish().ok().stdout, "hello\n");
    assert_eq!(agent.user.ctl(["--json", "queue"]).run().json(), serde_json::json!([]));
}
