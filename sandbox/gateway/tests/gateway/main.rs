//! What gets through the gateway, and what it asks first.
#![cfg(test)]

mod world;

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpStream},
};

use approvald_gateway::{Ask, Endpoint};
use rand::{RngExt, seq::IndexedRandom};

use crate::world::{OWN_ADDRESS, World, exchange, open_proxy};

const PRIVATE_REGISTRY: &str =
    "registry=https://repo.test/npm/\n//repo.test/npm/:_authToken=persons";

fn host(name: &str, sends: bool) -> Ask {
    Ask::Host { host: name.parse().unwrap(), sends }
}

fn packages(name: &str) -> Ask {
    Ask::Packages(name.parse().unwrap())
}

fn tunnel(name: &str, port: u16) -> Ask {
    Ask::Tunnel(Endpoint { host: name.parse().unwrap(), port })
}

#[track_caller]
fn assert_status(response: &str, status: u16) {
    assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{response}");
}

#[track_caller]
fn assert_nothing_left(world: &World) {
    let state = world.state();
    assert_eq!((&state.looked_up, &state.dialled, &state.received), (&vec![], &vec![], &vec![]));
}

#[test]
fn a_registry_needs_packages_and_any_other_host_a_card_of_its_own() {
    let world = World::allowing(&[packages("pypi.org"), host("files.test", false)]);
    assert!(world.get("pypi.org", "/simple/six/").ends_with("content"));
    assert!(world.get("files.test", "/a").ends_with("content"));
    let plain = exchange(world.open(), "GET http://files.test/b HTTP/1.1\r\n\r\n").unwrap();
    assert!(plain.ends_with("content"));
    assert_eq!(world.state().asked, [packages("pypi.org"), host("files.test", false)]);
    assert_eq!(world.state().dialled, ["198.51.100.1:443", "198.51.100.1:443", "198.51.100.1:80"]);
}

#[test]
fn a_host_that_was_not_allowed_is_not_even_looked_up() {
    let world = World::allowing(&[packages("pypi.org")]);
    let response = world.get("files.test", "/");
    assert_status(&response, 403);
    assert!(response.ends_with("approvald: Downloading from files.test was not allowed.\n"));
    assert_nothing_left(&world);
}

#[test]
fn whatever_could_carry_data_out_needs_a_card_that_says_send() {
    let world = World::allowing(&[packages("pypi.org"), host("files.test", false)]);
    let long_url = format!("GET /{}", "a".repeat(5000));
    let long_header = format!("user-agent: {}\r\n", "a".repeat(3000));
    let attempts = [
        ("PUT /a", "", "data"),
        ("POST /legacy/", "", "data"),
        ("DELETE /a", "", ""),
        ("GET /a", "", "data"),
        ("GET /a", "transfer-encoding: chunked\r\n\r\n4\r\ndata\r\n0\r\n", ""),
        ("GET /a", "connection: upgrade\r\nupgrade: websocket\r\n", ""),
        ("GET /a?access_token=codes", "", ""),
        ("POST /a.git/git-upload-pack", "", "data"),
        ("POST /a.git/git-receive-pack", "", "0000"),
        ("POST /-/npm/v1/security/advisories/bulk", "", "data"),
        (&long_url, "", ""),
        ("GET /a", &long_header, ""),
    ];
    for name in ["pypi.org", "files.test"] {
        for (start, headers, body) in attempts {
            assert_status(&world.https(name, start, headers, body), 403);
        }
    }
    assert_eq!(world.state().asked, [host("pypi.org", true), host("files.test", true)]);
    assert_nothing_left(&world);
}

#[test]
fn a_git_fetch_and_an_audit_are_downloads() {
    let world = World::allowing(&[packages("registry.npmjs.org"), host("files.test", false)]);
    let fetch = "0014command=ls-refs\n00010009peel\n0000";
    assert_status(&world.https("files.test", "POST /a.git/git-upload-pack", "", fetch), 200);
    let audit = "POST /-/npm/v1/security/advisories/bulk";
    assert_status(&world.https("registry.npmjs.org", audit, "", r#"{"a":["1.0.0"]}"#), 200);
    assert!(world.state().received[0].ends_with(fetch));
    assert_status(&world.https("files.test", audit, "", "{}"), 403);
}

#[test]
fn the_codes_own_credential_reaches_no_host_that_is_only_for_downloads() {
    let world = World::allowing(&[packages("pypi.org"), host("files.test", false)]);
    for header in ["authorization: Bearer codes", "x-api-key: codes", "private-token: codes"] {
        assert_status(&world.https("files.test", "GET /", &format!("{header}\r\n"), ""), 403);
        assert_status(&world.https("pypi.org", "GET /", &format!("{header}\r\n"), ""), 200);
    }
    let others =
        "cookie: codes\r\nx-note: codes\r\nx-http-method-override: codes\r\nrange: bytes=0-\r\n";
    assert_status(&world.https("files.test", "GET /", others, ""), 200);
    let received = world.state().received.concat();
    assert!(received.contains("range: bytes=0-") && !received.contains("codes"), "{received}");
}

#[test]
fn after_an_allow_to_send_requests_pass_as_they_are() {
    let world = World::allowing(&[host("files.test", true)]);
    assert_status(&world.https("files.test", "PUT /a", "authorization: codes\r\n", "data"), 200);
    assert_status(&world.https("files.test", "GET /a", "cookie: codes\r\n", ""), 200);
    let mut socket = world.tls("files.test", &world.gateway_ca);
    let upgrade = "GET / HTTP/1.1\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n";
    assert_status(&exchange(&mut socket, upgrade).unwrap(), 101);
    let mut greeting = [0; 5];
    socket.read_exact(&mut greeting).unwrap();
    assert_eq!(&greeting, b"hello");

    let state = world.state();
    assert!(
        state.received[0].contains("authorization: codes") && state.received[0].ends_with("data")
    );
    assert!(state.received[1].contains("cookie: codes"));
    assert_eq!(state.asked, [host("files.test", true)]);
}

#[test]
fn the_persons_token_goes_with_downloads_from_its_registry_and_with_nothing_else() {
    let allowed = [
        packages("repo.test"),
        packages("pypi.org"),
        host("repo.test", false),
        host("repo.test", true),
    ];
    let world = World::with_npmrc(&allowed, PRIVATE_REGISTRY);
    world.state().answers.push_back("10.0.0.5");
    let response = world.https("repo.test", "GET /npm/a", "authorization: codes\r\n", "");
    assert!(response.ends_with("content") && !response.contains("cookie"), "{response}");
    assert_eq!(world.state().asked, [packages("repo.test")]);
    assert_eq!(world.state().dialled, ["10.0.0.5:443"]);

    world.get("pypi.org", "/npm/a");
    world.get("repo.test", "/admin/keys");
    world.https("repo.test", "PUT /npm/a", "", "data");
    exchange(world.open(), "GET http://repo.test/npm/a HTTP/1.1\r\n\r\n").unwrap();
    let has_token = |request: &String| request.contains("authorization: bearer persons");
    let with_token: Vec<_> = world.state().received.iter().map(has_token).collect();
    assert_eq!(with_token, [true, false, false, false, false]);
}

#[test]
fn a_request_that_names_another_host_than_its_connection_is_refused() {
    let world = World::allowing(&[packages("pypi.org"), host("files.test", false)]);
    for request in [
        "GET / HTTP/1.1\r\nhost: files.test\r\n\r\n",
        "GET / HTTP/1.1\r\nhost: pypi.org:8443\r\n\r\n",
        "GET / HTTP/1.1\r\nhost: pypi.org\r\nhost: files.test\r\n\r\n",
        "GET https://files.test/ HTTP/1.1\r\nhost: pypi.org\r\n\r\n",
        "CONNECT files.test:443 HTTP/1.1\r\n\r\n",
    ] {
        assert_status(&exchange(world.tls("pypi.org", &world.gateway_ca), request).unwrap(), 421);
    }
    let plain = "GET http://pypi.org/ HTTP/1.1\r\nhost: files.test\r\n\r\n";
    assert_status(&exchange(world.open(), plain).unwrap(), 421);
    assert_nothing_left(&world);
}

#[test]
fn a_redirect_is_not_followed_and_allows_nothing() {
    let world = World::allowing(&[packages("pypi.org")]);
    assert_status(&world.get("pypi.org", "/moved"), 302);
    assert_status(&world.get("files.test", "/"), 403);
    assert_eq!(world.state().looked_up, ["pypi.org"]);
    assert_eq!(world.state().received.len(), 1);
}

#[test]
fn a_name_that_changes_its_address_leads_nowhere_new() {
    let world = World::allowing(&[host("files.test", false)]);
    assert_status(&world.get("files.test", "/"), 200);
    for address in ["127.0.0.1", "::ffff:127.0.0.1", "169.254.0.1", OWN_ADDRESS, "192.168.1.1"] {
        world.state().answers.push_back(address);
        assert_status(&world.get("files.test", "/"), 403);
    }
    assert_eq!(world.state().dialled, ["198.51.100.1:443"]);
    assert_eq!(world.state().asked, [host("files.test", false), host("192.168.1.1", false)]);

    world.state().allowed.push(host("192.168.1.1", false));
    world.state().answers.push_back("192.168.1.1");
    assert_status(&world.get("files.test", "/"), 200);
}

#[test]
fn the_loopback_and_telemetry_are_refused_without_a_card() {
    let world = World::allowing(&[]);
    for name in ["localhost", "a.localhost", "127.0.0.1", "[::1]", "o1.ingest.sentry.io"] {
        let request = format!("GET http://{name}:8080/ HTTP/1.1\r\n\r\n");
        assert_status(&exchange(world.open(), &request).unwrap(), 403);
    }
    assert_status(&world.https("telemetry.nextjs.org", "POST /api", "", "data"), 403);
    assert_eq!(world.state().asked, []);
    assert_eq!(world.state().problems.len(), 4);
    assert_nothing_left(&world);
}

#[test]
fn a_server_whose_certificate_is_not_trusted_is_sent_nothing() {
    let world = World::allowing(&[host("other.test", false)]);
    assert_status(&world.get("other.test", "/"), 502);
    assert!(world.state().problems[0].to_string().contains("certificate"));
    assert!(world.state().received.is_empty());
}

#[test]
fn a_client_that_rejects_the_certificate_needs_a_tunnel() {
    let world = World::allowing(&[host("files.test", false)]);
    let attempt = || {
        let mut stream = world.tls("files.test", &world.mock_ca);
        let response = exchange(&mut stream, "GET / HTTP/1.1\r\n\r\n");
        // The gateway has taken note once it closes the connection.
        let _ = stream.sock.read_to_end(&mut Vec::new());
        response
    };
    assert!(attempt().is_err() && attempt().is_err());
    assert_eq!(world.state().asked, [tunnel("files.test", 443)]);
    assert_nothing_left(&world);
    // A refused tunnel leaves the host to clients that take the certificate.
    assert_status(&world.get("files.test", "/"), 200);

    world.state().allowed.push(tunnel("files.test", 443));
    assert_status(&attempt().unwrap(), 200);
}

#[test]
fn another_protocol_needs_a_tunnel() {
    let world = World::allowing(&[host("files.test", true)]);
    let attempt = || exchange(world.connect("files.test:22"), "SSH-2.0\r\n\r\n");
    assert!(attempt().is_err());
    assert_nothing_left(&world);
    world.state().allowed.push(tunnel("files.test", 22));
    attempt().unwrap();
    assert_eq!(world.state().received, ["ssh-2.0\r\n\r\n"]);
}

#[test]
fn the_persons_proxy_carries_what_was_allowed_and_looks_the_names_up() {
    let npmrc = "https-proxy=http://me:pw@proxy.test:8080\nnoproxy=files.test";
    let world = World::with_npmrc(
        &[packages("pypi.org"), host("files.test", false), host("169.254.0.1", false)],
        npmrc,
    );
    assert_status(&world.get("pypi.org", "/"), 200);
    assert_status(&exchange(world.open(), "GET http://pypi.org/a HTTP/1.1\r\n\r\n").unwrap(), 200);
    assert_status(&world.get("files.test", "/"), 200);
    assert_status(&world.get("169.254.0.1", "/"), 403);

    let state = world.state();
    assert_eq!(state.looked_up, ["proxy.test", "proxy.test", "files.test"]);
    assert!(state.received[0].starts_with("connect pypi.org:443 "));
    assert!(state.received[2].starts_with("get http://pypi.org/a "));
    let with_login: Vec<_> =
        state.received.iter().map(|it| it.contains("proxy-authorization")).collect();
    assert_eq!(with_login, [true, false, true, false]);
}

#[test]
fn no_garbled_request_carries_its_data_out() {
    let world = World::allowing(&[packages("pypi.org")]);
    let pieces = [
        "host: pypi.org\r\n",
        "host: files.test\r\n",
        "content-length: 4\r\n",
        "content-length: 0\r\n",
        "transfer-encoding: chunked\r\n",
        "transfer-encoding : chunked\r\n",
        "x: data\r\n",
        " data\r\n",
        "connection: host\r\n",
        "upgrade: h2c\r\n",
        "expect: 100-continue\r\n",
        "\n",
        "\r\n",
        "\0",
    ];
    let starts =
        ["GET http://pypi.org/", "HEAD http://data@pypi.org/", "POST http://pypi.org/", "GET /"];
    let bodies =
        ["", "data", "4\r\ndata\r\n0\r\n\r\n", "PUT http://pypi.org/ HTTP/1.1\r\n\r\ndata"];
    let mut random = rand::rng();
    for _ in 0..400 {
        let headers: String =
            (0..random.random_range(0..4)).map(|_| *pieces.choose(&mut random).unwrap()).collect();
        let (start, body) =
            (starts.choose(&mut random).unwrap(), bodies.choose(&mut random).unwrap());
        let mut stream = world.open();
        stream.write_all(format!("{start} HTTP/1.1\r\n{headers}\r\n{body}").as_bytes()).unwrap();
        // A request whose body is incomplete gets no answer.
        stream.set_read_timeout(Some(std::time::Duration::from_millis(200))).unwrap();
        let _ = stream.read(&mut [0; 512]);
        let _ = stream.shutdown(Shutdown::Both);
    }
    let state = world.state();
    assert!(!state.received.is_empty());
    for request in &state.received {
        let is_download = request.starts_with("get / ") || request.starts_with("head / ");
        assert!(
            is_download
                && request.ends_with("\r\nhost: pypi.org\r\n\r\n")
                && !request.contains("data"),
            "{request:?}"
        );
    }
}

#[test]
fn a_proxy_with_a_password_serves_only_who_gives_it() {
    let world = World::allowing(&[packages("pypi.org")]);
    let (_serving, address) = open_proxy(&world.gateway, Some("pw"));
    let get = |headers: &str| {
        let request = format!("GET http://pypi.org/ HTTP/1.1\r\n{headers}\r\n");
        exchange(TcpStream::connect(address).unwrap(), &request).unwrap()
    };
    assert_status(&get(""), 407);
    assert_status(&get("proxy-authorization: Basic c2FuZGJveDpubw==\r\n"), 407);
    assert_nothing_left(&world);
    assert_status(&get("proxy-authorization: Basic c2FuZGJveDpwdw==\r\n"), 200);
}
