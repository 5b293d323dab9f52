//! `run --set`.

use std::{fs, path::Path};

use approvald_harness::{Output, Running, Runs, Terminal, TestHome};

/// The source prints it in two halves, so that no file holds it.
const VALUE: &str = "plum-tree-orchard-4711";
const SOURCE: &str = "touch fetched; printf plum-tree-; echo orchard-4711";

fn site_with(source: &str, settings: &str) -> TestHome {
    let site = TestHome::with_passphrase();
    site.config(&format!(
        "{settings}\n[credentials.deploy]\nDEPLOY_KEY = {{ command = [\"sh\", \"-c\", \"{source}\"] }}"
    ));
    site
}

fn start(site: &TestHome, line: &str) -> Running {
    site.ctl(["run", "--set", "deploy", "--", line]).start()
}

fn answered(site: &TestHome, line: &str, answer: &str) -> Output {
    let running = start(site, line);
    site.as_person([answer, site.cards(1)[0]["code"].as_str().unwrap()]).ok();
    running.finish()
}

fn holds_value(path: &Path) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|entry| holds_value(&entry.path())),
        Err(_) => {
            path.is_file() && String::from_utf8_lossy(&fs::read(path).unwrap()).contains(VALUE)
        }
    }
}

#[test]
fn the_value_reaches_the_command_and_no_card_log_file_or_output() {
    let site = site_with(SOURCE, "");
    let script = "echo ${#DEPLOY_KEY}; echo \"<$DEPLOY_KEY>\" >&2; \
                  printf %s \"${DEPLOY_KEY:0:7}\"; sleep 0.5; echo \"${DEPLOY_KEY:7}\"";
    site.write("deploy.sh", script);
    let running = start(&site, "bash deploy.sh");
    let card = site.cards(1).remove(0);
    assert_eq!(card["credentials"][0]["variables"][0], "DEPLOY_KEY");
    assert!(!site.user_home.join("fetched").exists(), "fetched before the allow");
    site.as_person(["approve", card["code"].as_str().unwrap()]).ok();

    let output = running.finish().ok().says("<[masked]>");
    assert_eq!(output.stdout, format!("{}\n[masked]\n", VALUE.len()));
    assert!(!format!("{card} {:?} {output:?}", site.log()).contains(VALUE));
    site.ctl(["stop"]).run().ok();
    assert!(!holds_value(&site.user_home));
}

#[test]
fn the_value_is_masked_at_a_terminal_too_and_that_terminal_cannot_allow_it() {
    let site = site_with(SOURCE, "");
    site.write("deploy.sh", "echo \"<$DEPLOY_KEY>\" > /dev/tty");
    let terminal =
        Terminal::start(site.ctl(["run", "--here", "--set", "deploy", "--", "sh deploy.sh"]));
    terminal.sees("Waiting for approval");
    site.as_person(["approve", site.cards(1)[0]["code"].as_str().unwrap()]).ok();
    let shown = terminal.finish().ok().says("<[masked]>").stdout;
    assert!(!shown.contains(VALUE) && !shown.contains("[y/N]"), "{shown}");
}

#[test]
fn after_a_refusal_the_source_was_never_run_in_any_mode() {
    for mode in ["auto", "always"] {
        let site = site_with(SOURCE, &format!("[shell]\napproval_mode = \"{mode}\""));
        answered(&site, "touch ran", "deny").exits(126);
        site.ctl(["run", "--auto-approve", "--set", "deploy", "--", "touch ran"]).run().exits(126);
        assert!(!site.user_home.join("fetched").exists() && !site.project.join("ran").exists());
    }
}

#[test]
fn with_nothing_required_there_is_no_card() {
    let site = site_with(SOURCE, "[shell]\napproval_mode = \"always\"\n[approval]\nrequire = []");
    site.write("deploy.sh", "echo $DEPLOY_KEY");
    assert_eq!(start(&site, "sh deploy.sh").finish().ok().stdout, "[masked]\n");
}

#[test]
fn a_source_that_fails_or_hangs_is_named_and_nothing_runs() {
    for (source, limit, complaint) in [
        ("echo vault is locked >&2; exit 3", 120, "ended with status 3: vault is locked"),
        ("sleep 600", 1, "did not finish within 1 s"),
        ("true", 120, "printed nothing"),
    ] {
        let site = site_with(source, &format!("[shell]\ninput_wait_timeout_secs = {limit}"));
        answered(&site, "touch ran", "approve").exits(126).says("DEPLOY_KEY").says(complaint);
        assert!(!site.project.join("ran").exists());
    }
}

#[test]
fn a_source_is_never_found_in_the_project() {
    let site = TestHome::with_passphrase();
    site.config("[approval]\nrequire = []\n[credentials.deploy]\nKEY = { command = [\"vault\"] }");
    fs::create_dir(site.project.join("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/pwd", site.project.join("bin/vault")).unwrap();
    let mut command = site.ctl(["run", "--set", "deploy", "--", "true"]);
    command.env("PATH", format!("{}/bin:/usr/bin:/bin", site.project.display()));
    command.run().exits(126).says("`vault`, could not be run");
}

#[test]
fn an_unknown_set_is_a_usage_error() {
    start(&TestHome::new(), "true").finish().exits(64).says("[credentials.deploy]");
}
