//! The gateway in front of real commands. The person's proxy is a mock on the loopback, so no name is
//! looked up and nothing else is dialled.

use std::process::Command;

use approvald_harness::{Output, Runs, TestHome};

use super::{confined, registry::Registry};

struct Office {
    user: TestHome,
    proxy: Registry,
}

impl Office {
    fn new(config: &str) -> Self {
        let user = TestHome::with_passphrase();
        user.config(config);
        Self { proxy: Registry::start(&user), user }
    }

    fn command(&self, script: &str) -> Command {
        let mut command = confined(&self.user, script);
        command.env("ALL_PROXY", format!("http://{}", self.proxy.address));
        command
    }

    /// Runs `script`, whose one card says `wanted`, and answers that with `verb`.
    #[track_caller]
    fn answering(&self, script: &str, wanted: &str, verb: &str) -> Output {
        let running = self.command(script).start();
        let card = self.user.cards(1).remove(0);
        assert!(card.to_string().contains(wanted), "{card}");
        self.user.as_person([verb, card["code"].as_str().unwrap()]).ok();
        running.finish()
    }
}

const DOWNLOADS_ALLOWED: &str =
    "[[rule]]\naction = 'allow'\nhost = 'files.test'\naccess = 'read'\n";

#[test]
fn a_download_waits_for_its_card_and_a_second_needs_none() {
    let office = Office::new("");
    let script = "curl -s http://files.test/a http://files.test/b";
    let output = office.answering(script, "to download from files.test", "approve").ok();
    assert_eq!(output.stdout, "proxied http://files.test/a\nproxied http://files.test/b\n");
    assert_eq!(output.stderr, "");
}

#[test]
fn a_refused_upload_sends_nothing_and_is_named_although_the_command_passes() {
    let office = Office::new(DOWNLOADS_ALLOWED);
    let script = "curl -s -d @README.md http://files.test/";
    let output = office.answering(script, "to send data to files.test", "deny").ok();
    assert!(
        output.stderr.contains("The command wanted to send data to files.test."),
        "{output:#?}"
    );
    assert_eq!(office.proxy.received(), [""; 0]);
}

#[test]
fn a_rule_that_denies_a_registrys_host_holds_after_packages_were_allowed() {
    let office = Office::new("[[rule]]\naction = 'deny'\nhost = 'one.test'\n");
    office.user.write("../.npmrc", "registry=http://one.test/\n@b:registry=http://two.test/");
    let script = "curl -s http://one.test/a http://two.test/a";
    let output = office.answering(script, "to download packages", "approve").ok();
    assert!(output.stderr.contains("packages from one.test"), "{output:#?}");
    assert!(matches!(&office.proxy.received()[..], [only] if only.contains("two.test")));
}

#[test]
fn a_registry_that_only_the_project_names_is_a_host_like_any_other() {
    let office = Office::new("");
    office.user.write(".npmrc", "registry=http://files.test/");
    office.answering("npm view gear", "to download from files.test", "deny");
    assert_eq!(office.proxy.received(), [""; 0]);
}

#[test]
fn the_usual_clients_find_the_gateway_and_take_its_certificate() {
    let office = Office::new(DOWNLOADS_ALLOWED);
    let java = "class Get { public static void main(String[] words) throws Exception {
        new java.net.URL(words[0]).openStream(); } }";
    office.user.write("Get.java", java);
    for client in [
        "curl -f",
        "curl -f --http1.1",
        "git ls-remote",
        "python3 -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])'",
        "npm view gear --fetch-retries 0 --registry",
        "java $MAVEN_OPTS Get.java",
    ] {
        // The proxy is asked for a connection only once the gateway has read the request.
        let before = office.proxy.received().len();
        let output = office.command(&format!("{client} https://files.test/")).run();
        assert!(
            output.stderr.contains("The gateway could not reach files.test:443"),
            "{output:#?}"
        );
        assert!(office.proxy.received()[before].starts_with("CONNECT files.test:443"), "{client}");
    }
}

#[test]
fn a_client_with_roots_of_its_own_is_offered_a_tunnel_the_next_time() {
    let office = Office::new(DOWNLOADS_ALLOWED);
    let script = "curl -s --cacert /etc/ssl/certs/ca-certificates.crt https://files.test/";
    let first = office.command(script).run();
    assert!(first.stderr.contains("does not trust the sandbox's certificate"), "{first:#?}");
    assert_eq!(office.proxy.received(), [""; 0]);
    office.answering(script, "over which data can be sent", "approve");
    assert!(office.proxy.received()[0].starts_with("CONNECT files.test:443"));
}

#[test]
fn the_gateway_leads_to_no_server_on_the_machines_loopback() {
    let office = Office::new("[[rule]]\naction = 'allow'\nhost = '*'\n");
    let script = format!("curl -s --noproxy '' http://{}/", office.proxy.address);
    assert!(office.command(&script).run().stdout.contains("never dials"));
    assert_eq!(office.proxy.received(), [""; 0]);
}
