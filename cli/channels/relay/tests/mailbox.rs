//! The relay's HTTP API, as any client sees it.

#![cfg(test)]

use std::time::Duration;

use approvald_relay::mailbox::{Client, Page, Server};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinHandle,
};

const BOX: &str = "Tr662I3yShKajUcpmdHn3mCz2HCvNGGZrUQVEBVufbo";

struct Relay {
    port: u16,
    client: Client,
    task: JoinHandle<std::convert::Infallible>,
}

impl Relay {
    fn start(port: u16, memory_mib: usize) -> Self {
        let server = Server::bind(([127, 0, 0, 1], port).into(), memory_mib).unwrap();
        let port = server.address().port();
        let client = Client::new(format!("http://127.0.0.1:{port}").parse().unwrap()).unwrap();
        Self { port, client, task: tokio::spawn(server.run()) }
    }

    async fn call(&self, method: &str, path: &str, body: &str) -> (u16, Value) {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).await.unwrap();
        let (path, length) = (path.replace("BOX", &format!("/v1/boxes/{BOX}")), body.len());
        let head = format!(
            "{method} {path} HTTP/1.1\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n"
        );
        stream.write_all((head + body).as_bytes()).await.unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        assert!(
            head.contains("cache-control: no-store")
                && head.contains("x-content-type-options: nosniff")
        );
        (head[9..12].parse().unwrap(), serde_json::from_str(body).unwrap())
    }
}

fn message(bytes: usize) -> String {
    json!({"body": "x".repeat(bytes)}).to_string()
}

#[tokio::test]
async fn each_request_gets_the_status_that_the_protocol_gives_it() {
    let relay = Relay::start(0, 1);
    for (method, path, body, status) in [
        ("GET", "/v1/health", "", 200),
        ("GET", "/v1/boxes/short", "", 404),
        ("GET", "BOX/", "", 404),
        ("GET", "/", "", 404),
        ("DELETE", "BOX", "", 405),
        ("GET", "BOX?after=1.5", "", 400),
        ("GET", "BOX?after=-1&wait=soon", "", 200),
        ("GET", "BOX?wait=NaN", "", 200),
        ("GET", "BOX?wait=-3", "", 200),
        ("GET", "BOX?wait=0.05", "", 200),
        ("POST", "BOX", "{", 400),
        ("POST", "BOX", r#"["a"]"#, 400),
        ("POST", "BOX", r#"{"body":7}"#, 400),
        ("POST", "BOX", r#"{"body":"","more":1}"#, 201),
        ("POST", "BOX", &message(65_536), 201),
        ("POST", "BOX", &message(65_537), 400),
        ("POST", "BOX", &message(65_590), 413),
        ("POST", "BOX", &message(5 << 20), 413),
    ] {
        let (got, reply) = relay.call(method, path, body).await;
        assert_eq!((got, reply["error"].is_string()), (status, status >= 400), "{method} {path}");
    }
}

#[tokio::test]
async fn a_box_keeps_its_last_64_messages_and_reading_removes_none() {
    let relay = Relay::start(0, 1);
    assert_eq!(relay.call("GET", "BOX", "").await.1, json!({"messages": [], "next": 0}));
    for n in 1..=70 {
        assert_eq!(
            relay.call("POST", "BOX", &json!({"body": format!("\"{n}")}).to_string()).await.1,
            json!({"seq": n})
        );
    }
    let all = relay.call("GET", "BOX?after=-1", "").await.1;
    assert_eq!(
        (&all["messages"][0], &all["next"]),
        (&json!({"seq": 7, "body": "\"7"}), &json!(70))
    );
    assert_eq!(
        relay.client.read(BOX, 69, Duration::ZERO).await.unwrap(),
        Page { messages: vec!["\"70".into()], next: 70 }
    );
    assert_eq!(relay.call("GET", "BOX?after=900", "").await.1, all);
}

#[tokio::test]
async fn a_waiting_reader_is_woken_by_a_post_even_with_a_cursor_from_before_a_restart() {
    let relay = Relay::start(0, 1);
    let post = async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        relay.client.post(BOX, "news").await.unwrap();
    };
    let (page, ()) = tokio::join!(relay.client.read(BOX, 5, Duration::from_secs(25)), post);
    assert_eq!(page.unwrap().messages, ["news"]);
}

#[tokio::test]
async fn past_its_memory_limit_the_relay_refuses_posts_and_keeps_what_it_has() {
    let relay = Relay::start(0, 1);
    for _ in 0..17 {
        assert_eq!(relay.call("POST", "BOX", &message(60_000)).await.0, 201);
    }
    let (status, reply) = relay.call("POST", "BOX", &message(60_000)).await;
    assert_eq!((status, reply), (503, json!({"error": "the relay has reached its memory limit"})));
    assert_eq!(relay.client.read(BOX, 0, Duration::ZERO).await.unwrap().messages.len(), 17);
}

#[tokio::test]
async fn a_reader_skips_nothing_that_is_posted_after_a_restart() {
    let Relay { port, client, task } = Relay::start(0, 1);
    client.post(BOX, "old").await.unwrap();
    let mut reader = client.follow(BOX);
    assert_eq!(reader.next().await.unwrap(), ["old"]);
    task.abort();
    task.await.unwrap_err();
    assert!(reader.next().await.unwrap_err().to_string().contains("is unreachable"));
    let again = Relay::start(port, 1);
    again.client.post(BOX, "new").await.unwrap();
    assert_eq!(reader.next().await.unwrap(), ["new"]);
}
