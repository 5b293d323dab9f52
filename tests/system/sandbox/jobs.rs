//! Servers and other processes that a confined command leaves running.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    process::Command,
};

use approvald_harness::{Phone, Runs, eventually};
use serde_json::Value;

use super::{
    agent::{Agent, free_port},
    read,
};

fn get(port: u16) -> Option<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    stream.write_all(b"GET /README.md HTTP/1.0\r\n\r\n").ok()?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).ok()?;
    Some(reply).filter(|reply| !reply.is_empty())
}

fn serving(port: u16) -> String {
    format!("/usr/bin/python3 -m http.server {port} --bind 127.0.0.1 & echo $! | tee {port}.pid")
}

/// Starts a server in the background, with no card.
fn serve(agent: &Agent) -> u16 {
    let port = free_port();
    agent.run(&serving(port)).ok().says("goes on in the sandbox as job");
    eventually("the server", || get(port));
    port
}

fn jobs(agent: &Agent) -> Vec<Value> {
    agent.user.ctl(["--json", "jobs"]).run().ok().json().as_array().unwrap().clone()
}

fn wait_until_gone(port: u16) {
    eventually("the port to be free", || TcpListener::bind(("127.0.0.1", port)).ok());
}

#[test]
fn a_server_answers_the_machine_and_later_commands_and_shows_an_edit() {
    let agent = Agent::new();
    let port = serve(&agent);
    agent.user.write("README.md", "edited");
    assert!(get(port).unwrap().ends_with("edited"));
    assert_eq!(agent.run(&format!("curl -s localhost:{port}/README.md")).ok().stdout, "edited");
    let script = format!("curl -s http://127.0.0.1:{port}/README.md");
    assert_eq!(agent.start_script(&script).finish().ok().stdout, "edited");
    assert_eq!(jobs(&agent)[0]["ports"][0], port);
}

#[test]
fn a_process_id_ends_its_own_job_and_no_other() {
    let agent = Agent::new();
    let [first, second] = [serve(&agent), serve(&agent)];
    agent.run(&format!("kill $(cat {second}.pid)")).ok();
    wait_until_gone(second);
    assert!(get(first).is_some());
    agent.start_script(&format!("kill $(cat {first}.pid)")).finish().ok();
    wait_until_gone(first);
    eventually("the jobs to end", || jobs(&agent).is_empty().then_some(()));
}

#[test]
fn a_signal_reaches_a_stranger_only_by_a_card() {
    let agent = Agent::new();
    serve(&agent);
    let mut stranger = Command::new("sleep").arg("60").start();
    let line = format!("kill {}", stranger.child.id());
    let running = agent.start(&line);
    assert_eq!(agent.deny()["preview"], line.replace("kill", "kill -TERM"));
    running.finish().exits(1);
    assert!(stranger.is_running());
    let running = agent.start(&line);
    agent.allow("once");
    running.finish().ok();
    stranger.finish();
}

#[test]
fn a_name_ends_its_own_job_and_no_other() {
    let agent = Agent::new();
    let [first, second, third] = [serve(&agent), serve(&agent), serve(&agent)];
    agent.run(&format!("pkill -f 'http.server {first} '")).ok();
    wait_until_gone(first);
    agent.start_script(&format!("pkill -9 -f 'http.server {second} '")).finish().ok();
    wait_until_gone(second);
    agent.run(&format!("pkill -f 'http.server {first} '")).exits(1);
    assert!(get(third).is_some());
}

#[test]
fn a_name_reaches_a_stranger_only_by_a_card() {
    let agent = Agent::new();
    serve(&agent);
    let seconds = format!("60.{}", free_port());
    let mut stranger = Command::new("sleep").arg(&seconds).start();
    let line = format!("pkill -f '^sleep {seconds}$'");
    agent.start_script(&line).finish().exits(1);
    let running = agent.start(&line);
    assert!(agent.deny()["preview"].as_str().unwrap().contains(&seconds));
    running.finish().exits(126);
    assert!(stranger.is_running());
    let running = agent.start(&line);
    agent.allow("once");
    running.finish().ok();
    stranger.finish();
}

#[test]
fn what_a_script_leaves_running_unforeseen_is_a_job_too() {
    let agent = Agent::new();
    let port = free_port();
    agent.start_script(&format!("{}; exit 3", serving(port))).finish().exits(3);
    eventually("the server", || get(port));
    let id = jobs(&agent)[0]["id"].as_str().unwrap().to_owned();
    agent.user.ctl(["jobs", "stop", &id]).run().ok().says("Stopped 1 job.");
    wait_until_gone(port);
    agent.user.ctl(["jobs", "stop", &id]).run().says("there is no job");
}

#[test]
fn a_job_outlives_the_daemon_and_ends_with_its_session() {
    let agent = Agent::new();
    let port = serve(&agent);
    agent.user.kill_daemon();
    assert_eq!(agent.run(&format!("curl -s localhost:{port}/README.md")).ok().stdout, "# Sample\n");
    agent.end_session();
    wait_until_gone(port);
}

#[test]
fn a_job_ends_when_its_agent_is_killed_though_no_daemon_is_there() {
    let agent = Agent::new();
    let port = free_port();
    let program = "import json, subprocess, sys, time\n\
        answer = subprocess.run(sys.argv[1:], input=sys.stdin.buffer.read(), capture_output=True)\n\
        line = json.loads(answer.stdout)['hookSpecificOutput']['updatedInput']['command']\n\
        subprocess.run(['bash', '-c', line]); time.sleep(600)";
    let hook = agent.user.hook("claude");
    let mut owner = agent.user.command("python3");
    owner.args(["-c", program]).arg(hook.get_program()).args(hook.get_args());
    let owner = owner.start_with(agent.user.claude_payload("own", &serving(port)).to_string());
    eventually("the server", || get(port).and(read(&agent.user, &format!("{port}.pid"))));
    agent.user.kill_daemon();
    drop(owner);
    wait_until_gone(port);
}

#[test]
fn a_port_that_is_taken_outside_fails_as_it_would_there() {
    let agent = Agent::new();
    let taken =
        (20_000..30_000).find_map(|port| TcpListener::bind(("127.0.0.1", port)).ok()).unwrap();
    let port = taken.local_addr().unwrap().port();
    agent
        .run(&format!("/usr/bin/python3 -m http.server {port}"))
        .exits(1)
        .says("Address already in use");
}

#[test]
fn a_port_that_the_person_has_granted_is_not_given_to_a_job() {
    let agent = Agent::new();
    let port = free_port();
    agent.user.config(&format!("[approval]\npermissions = [\"port:{port}\"]\n"));
    agent.user.write("wait.sh", format!("until curl -s localhost:{port}; do sleep 0.1; done"));
    agent.run(&format!("{}; sh wait.sh", serving(port))).ok().says("did not appear outside");
    assert_eq!(get(port), None);
}

#[test]
fn confined_code_is_the_first_to_go_when_memory_runs_out() {
    let output =
        Agent::new().start_script("cat /proc/self/oom_score_adj; ulimit -Hu").finish().ok();
    let figures: Vec<u32> = output.stdout.lines().map(|line| line.parse().unwrap()).collect();
    assert!(figures[0] == 900 && figures[1] <= 16_384, "{figures:?}");
}

#[test]
fn the_port_of_a_phones_page_is_closed_to_confined_code_without_a_card() {
    let (agent, port) = (Agent::new(), free_port());
    Phone::start(&[]).pair(&agent.user, &["--port", &port.to_string()]);
    eventually("the daemon to serve the page", || get(port));
    let refused = agent.start_script(&format!("curl -s http://127.0.0.1:{port}/")).finish();
    assert_eq!(refused.says("approvald's own").stdout, "");
}
