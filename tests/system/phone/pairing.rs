//! Pairing and unpairing, and the places from which the page can come.

use std::fs;

use approvald_harness::{Phone, Relay, Runs, Terminal, TestHome, eventually};
use serde_json::{Value, json};

use super::{allows_a_card, assert_no_script_errors, paired};
use crate::relay::listening;

fn devices(user: &TestHome) -> Value {
    user.ctl(["--json", "devices"]).run().ok().json()
}

#[test]
fn both_sides_show_one_safety_number_and_a_link_works_once() {
    let (user, mut phone) = paired();
    let obstacles = phone.browser.call("Page.getInstallabilityErrors", json!({}));
    assert_eq!(obstacles["installabilityErrors"], json!([]));
    let port = devices(&user)[0]["phone"]["port"].to_string();
    let mut pair = user.ctl(["--json", "pair", "--phone", "--port", &port]).start();
    let link = pair.json()["link"].as_str().unwrap().to_owned();
    let page = link.split_once('#').unwrap().0;

    let mut tablet = Phone::start(&[]);
    tablet.open(page).fill("Pairing link", "hello").tap("Continue").sees("not a pairing link");
    tablet.fill("Pairing link", &format!(" {link} ")).tap("Continue");
    tablet
        .fill("Name of this phone", "tablet")
        .tap("Make a passkey")
        .sees("Waiting for the computer");
    let number = pair.json()["safety_number"].as_str().unwrap().to_owned();
    assert!(tablet.text().split_whitespace().collect::<Vec<_>>().join(" ").contains(&number));

    // The pairing is a card, which the first phone can allow.
    let code = user.cards(1)[0]["code"].as_str().unwrap().to_owned();
    phone.read(&code).sees(&number).tap("Allow");
    pair.finish().ok();
    allows_a_card(&user, tablet.sees("Nothing is waiting"));

    tablet.tap("Settings").tap("Unpair this phone").tap("Unpair now").sees("Pairing link");
    eventually("the removal", || (devices(&user).as_array().unwrap().len() == 1).then_some(()));
    tablet.open(&link).sees("This link has been used");
    assert_eq!(tablet.browser.eval("location.href"), page);
    tablet.reload().sees("Pairing link");
    assert_no_script_errors(&mut tablet);
}

#[test]
fn pairing_a_phone_again_replaces_its_pairing_and_a_bad_link_does_not() {
    let (user, mut phone) = paired();
    let before = devices(&user)[0].take();
    let (page, port) =
        (before["phone"]["page"].as_str().unwrap(), before["phone"]["port"].to_string());
    phone.open(&format!("{page}/#hushpair1:{}@{page}", "A".repeat(43)));
    phone.sees("This link has expired").tap("Cancel").sees("Nothing is waiting");

    phone.pair(&user, &["--port", &port]);
    let after = devices(&user);
    assert_eq!(after.as_array().unwrap().len(), 1);
    assert_ne!(after[0]["safety_number"], before["safety_number"]);
    allows_a_card(&user, &mut phone);
}

#[test]
fn a_copy_on_a_static_host_works_through_another_relay_and_says_when_it_is_stale_or_removed() {
    let (user, relay, port) = (TestHome::new(), Relay::start(), Relay::free_port());
    user.ctl(["relay", "page", "site/approvald"]).run().ok();
    let serve = ["-m", "http.server", "-b", "127.0.0.1", "-d", "site", &port.to_string()];
    let _host = listening(port, user.command("python3").args(serve).start());
    let host = format!("http://localhost:{port}");
    let listing = ["pair", "--phone", "--port", "0", "--url", &host];
    user.ctl(listing).run().exits(1).says("does not serve this approvald's page");

    let script = user.project.join("site/approvald/main.js");
    let current = fs::read_to_string(&script).unwrap();
    fs::write(&script, current.replace(approvald_phone::page::version(), "older")).unwrap();
    let mut phone = Phone::start(&[]);
    phone.pair(&user, &["--url", &format!("{host}/approvald"), "--relay", &relay.url]);
    allows_a_card(&user, &mut phone);

    phone.until("navigator.serviceWorker.ready.then(() => true)");
    user.write(&script, current);
    phone.browser.eval("window.isOld = true");
    phone.tap("This page is out of date").until("!window.isOld");
    assert!(!phone.sees("Nothing is waiting").text().contains("out of date"));

    user.ctl(["devices", "remove", "browser"]).run().ok();
    phone.reload().sees("workstation is not answering");
}

/// Stands in for `tailscale`. It serves nothing at first, and after `serve --bg` says what it would.
const TAILSCALE: &str = r#"#!/bin/sh
case "$*" in
"serve --bg "*) echo "$3" >served ;;
"serve status --json") [ -e served ] && cat served.json || echo '{}' ;;
*) exit 1 ;;
esac
"#;

#[test]
fn the_guided_pairing_sets_up_tailscale_and_the_page_works_behind_tls() {
    let (user, port, outer) = (TestHome::new(), Relay::free_port(), Relay::free_port());
    let certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
        -keyout tls.key -out tls.pem -addext subjectAltName=DNS:localhost \
        -addext basicConstraints=critical,CA:FALSE";
    user.command("openssl").args(certificate.split_whitespace()).run().ok();
    let front = format!(
        "OPENSSL-LISTEN:{outer},bind=127.0.0.1,fork,reuseaddr,verify=0,cert=tls.pem,key=tls.key"
    );
    let _proxy = listening(
        outer,
        user.command("socat").args([front, format!("TCP:127.0.0.1:{port}")]).start(),
    );
    let handlers = json!({"Handlers": {"/": {"Proxy": format!("http://127.0.0.1:{port}")}}});
    let served = json!({
        "TCP": {outer.to_string(): {"HTTPS": true}}, "Web": {format!("localhost:{outer}"): handlers},
    });
    user.write("served.json", served.to_string());
    user.write("bin/tailscale", TAILSCALE);
    user.command("chmod").args(["+x", "bin/tailscale"]).run().ok();

    // Only a system folder is searched for it, so the stand-in is mounted on one for this command.
    user.daemon_pid();
    let mut pair = user.command("bwrap");
    pair.args(["--dev-bind", "/", "/", "--bind", "bin", "/usr/local/bin"]);
    pair.arg(approvald_harness::program("approvalctl")).args(user.home.flags());
    pair.args(["pair", "--phone", "--port", &port.to_string()]);
    pair.env("PATH", "/usr/local/bin:/usr/bin:/bin").env("SSL_CERT_FILE", "tls.pem");
    let terminal = Terminal::start(pair);
    terminal.sees(&format!("Run `tailscale serve --bg {port}`?")).types("y\n").sees("It works for");
    let shown = terminal.shown();
    let link = shown.lines().find(|line| line.starts_with("https://")).unwrap();
    assert!(link.starts_with(&format!("https://localhost:{outer}/#")), "{shown}");

    let mut phone = Phone::start(&["--ignore-certificate-errors"]);
    phone.open(link).tap("Make a passkey");
    let said = terminal.finish().ok().says("Scan this").says("Paired.");
    assert!(!said.stdout.contains("Warning"), "{said:?}");
    allows_a_card(&user, phone.sees("Nothing is waiting"));
}
