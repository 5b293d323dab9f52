//! The phone's page in Chromium, with a small screen and a virtual authenticator.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{Browser, PASSPHRASE, Relay, Running, Runs, TIMEOUT, TestHome};

/// A phone, as its person uses it.
pub struct Phone {
    /// Its browser.
    pub browser: Browser,
    /// The id of its virtual authenticator.
    pub authenticator: Value,
}

impl TestHome {
    /// Starts `pair --phone` with further `args`, on a free port and under the name `workstation`.
    /// Returns the process and its link. If a passphrase is set, it is given.
    #[track_caller]
    pub fn invite_phone(&self, args: &[&str]) -> (Running, String) {
        let mut pair = self.ctl(["--json", "pair", "--phone", "--name", "workstation"]);
        pair.args(args);
        if !args.contains(&"--port") {
            let port = Relay::free_port().to_string();
            pair.args(["--port", &port]);
        }
        if self.ctl(["--json", "status"]).run().ok().json()["passphrase"] == true {
            pair.arg("--passphrase-stdin");
        }
        let mut pair = pair.start_with(PASSPHRASE);
        let link = pair.json()["link"].as_str().unwrap().into();
        (pair, link)
    }
}

impl Phone {
    /// A phone that is 390 pixels wide, whose browser has these further flags.
    pub fn start(flags: &[&str]) -> Self {
        let mut browser = Browser::start(flags);
        for domain in ["Page", "Runtime", "Log", "WebAuthn"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        let options = json!({
            "protocol": "ctap2", "transport": "internal", "hasResidentKey": true,
            "hasUserVerification": true, "isUserVerified": true,
        });
        let mut added =
            browser.call("WebAuthn.addVirtualAuthenticator", json!({"options": options}));
        let mut phone = Self { browser, authenticator: added["authenticatorId"].take() };
        phone.resize(390, 750);
        phone
    }

    /// Pairs with `user` under the name `browser`, by `pair --phone` with further `args`.
    #[track_caller]
    pub fn pair(&mut self, user: &TestHome, args: &[&str]) {
        let (pair, link) = user.invite_phone(args);
        self.open(&link).tap("Make a passkey");
        pair.finish().ok();
        self.sees("Nothing is waiting");
    }

    /// Sets the size of the screen, in CSS pixels.
    pub fn resize(&mut self, width: u32, height: u32) {
        let metrics =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": true});
        self.browser.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    /// Opens a URL.
    #[track_caller]
    pub fn open(&mut self, url: &str) -> &mut Self {
        self.browser.call("Page.navigate", json!({"url": url}));
        self
    }

    /// Reloads the page, and waits until the old one is gone.
    #[track_caller]
    pub fn reload(&mut self) -> &mut Self {
        self.browser.eval("window.isOld = true");
        self.browser.call("Page.reload", json!({}));
        self.until("!window.isOld");
        self
    }

    /// The text that the page shows.
    pub fn text(&mut self) -> String {
        let text = self.browser.try_eval("document.body.innerText").unwrap_or_default();
        text.as_str().unwrap_or_default().into()
    }

    /// Waits until a JavaScript expression is truthy, and returns its value.
    #[track_caller]
    pub fn until(&mut self, expression: &str) -> Value {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            match self
                .browser
                .try_eval(&format!("Promise.resolve({expression}).then(it => it || null)"))
            {
                Ok(value) if !value.is_null() => return value,
                last if Instant::now() > deadline => {
                    panic!("gave up on {expression}: {last:?}\nThe page says:\n{}", self.text())
                }
                _ => sleep(Duration::from_millis(50)),
            }
        }
    }

    /// Waits until the page shows `text`.
    #[track_caller]
    pub fn sees(&mut self, text: &str) -> &mut Self {
        self.until(&format!("document.body.innerText.includes({})", json!(text)));
        self
    }

    /// Scrolls to the control that says `text`, once it takes taps, and returns its middle.
    #[track_caller]
    pub fn find(&mut self, text: &str) -> Value {
        self.until(&format!(
            "(() => {{
                const controls = [...document.querySelectorAll('button, summary, label')];
                const control = controls.find(it => it.checkVisibility() && it.innerText.includes({}));
                if (!control || control.disabled || document.body.matches('.guarded')) return;
                if (!control.closest('header, footer')) control.scrollIntoView({{block: 'center'}});
                const {{x, y, width, height}} = control.getBoundingClientRect();
                return {{x: x + width / 2, y: y + height / 2}};
            }})()",
            json!(text)
        ))
    }

    /// Taps the control that says `text`.
    #[track_caller]
    pub fn tap(&mut self, text: &str) -> &mut Self {
        let point = self.find(text);
        self.press(&point, "mousePressed").press(&point, "mouseReleased")
    }

    /// Puts a finger down (`mousePressed`) or lifts it (`mouseReleased`).
    pub fn press(&mut self, point: &Value, kind: &str) -> &mut Self {
        let event = json!({"type": kind, "x": point["x"], "y": point["y"], "button": "left", "clickCount": 1});
        self.browser.call("Input.dispatchMouseEvent", event);
        self
    }

    /// Types into the field with this label, in place of what it holds.
    #[track_caller]
    pub fn fill(&mut self, label: &str, text: &str) -> &mut Self {
        self.tap(label).browser.eval("document.activeElement.select()");
        self.browser.call("Input.insertText", json!({"text": text}));
        self
    }

    /// Opens the card with this code from the queue, and scrolls to its end.
    #[track_caller]
    pub fn read(&mut self, code: &str) -> &mut Self {
        self.tap(code).until("document.querySelector('main.card') !== null");
        self.browser.eval("scrollTo(0, document.body.scrollHeight)");
        self
    }
}
