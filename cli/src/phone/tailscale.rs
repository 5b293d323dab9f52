//! Finds, or offers to set up, the HTTPS address that `tailscale serve` gives a loopback port.

use std::{
    io::{self, IsTerminal},
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use approvald_base::programs;
use approvald_relay::protocol::Url;
use serde_json::Value;

use crate::{setup::plan::agrees, ui};

/// The address that leads to `port`, if Tailscale is installed and has or is given one.
pub(super) fn url(port: u16, may_ask: bool) -> Result<Option<Url>> {
    let Some(tailscale) = programs::installed("tailscale") else { return Ok(None) };
    let Some(status) = serve_status(&tailscale) else { return Ok(None) };
    if let Some(url) = url_for(&status, port) {
        return Ok(Some(url));
    }
    // Serving another port would take the machine's address from what has it now.
    let is_free = status["TCP"]["443"].is_null();
    if !is_free || !may_ask || !io::stdin().is_terminal() {
        return Ok(None);
    }
    ui::say(
        "A phone needs HTTPS. Tailscale can give this machine an address that only your own devices \
         reach. Its name then appears in public certificate logs.",
    );
    if !agrees(&format!("Run `tailscale serve --bg {port}`?"))? {
        return Ok(None);
    }
    let served = Command::new(&tailscale).args(["serve", "--bg", &port.to_string()]).status();
    ensure!(
        served.context("tailscale cannot be run")?.success(),
        "`tailscale serve --bg {port}` failed; once that works, run this again"
    );
    Ok(serve_status(&tailscale).and_then(|status| url_for(&status, port)))
}

/// What Tailscale serves. `None` if it is not running.
fn serve_status(tailscale: &Path) -> Option<Value> {
    let mut status = Command::new(tailscale);
    let output = status.args(["serve", "status", "--json"]).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| serde_json::from_slice(&output.stdout).unwrap_or_default())
}

fn url_for(status: &Value, port: u16) -> Option<Url> {
    let targets = ["127.0.0.1", "localhost"].map(|host| format!("http://{host}:{port}"));
    status["Web"].as_object()?.iter().find_map(|(authority, site)| {
        let (_, outer_port) = authority.rsplit_once(':')?;
        let proxy = site["Handlers"]["/"]["Proxy"].as_str()?.trim_end_matches('/');
        if status["TCP"][outer_port]["HTTPS"] != true || !targets.iter().any(|it| it == proxy) {
            return None;
        }
        format!("https://{authority}").parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_https_address_that_leads_to_the_port_is_taken() {
        let to =
            |port: u16| json!({"Handlers": {"/": {"Proxy": format!("http://127.0.0.1:{port}")}}});
        let status = json!({
            "TCP": {"80": {"HTTP": true}, "443": {"HTTPS": true}, "8443": {"HTTPS": true}},
            "Web": {"box.example:80": to(1), "box.example:443": to(2), "box.example:8443": to(3)},
        });
        let found = [1, 2, 3, 4].map(|port| url_for(&status, port).map(|url| url.to_string()));
        let expected = [None, Some("https://box.example"), Some("https://box.example:8443"), None];
        assert_eq!(found, expected.map(|url| url.map(String::from)));
        assert!(url_for(&Value::Null, 2).is_none());
    }
}
