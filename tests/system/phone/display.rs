//! How cards look on a small screen, hostile ones too.

use std::{env, fs, path::Path};

use approvald_harness::{Phone, Running, Runs, TestHome};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;

use super::{PUSH, assert_no_script_errors, decision, paired};

const RISKY: &str = "git push --force origin main";

/// Whether a risky run that holds `git push --force` lies whole between the header and the buttons.
const RISKY_PART_IS_IN_VIEW: &str = "[...document.querySelectorAll('.card > .input .risky')]
    .filter(run => run.textContent.includes('git push --force'))
    .map(run => run.getBoundingClientRect())
    .some(box => box.width > 0 && box.left >= 0 && box.right <= innerWidth
        && box.top >= document.querySelector('header').getBoundingClientRect().bottom
        && box.bottom <= document.querySelector('footer').getBoundingClientRect().top)";

/// Checks the screen at both sizes. `APPROVALD_SCREENSHOTS` names a folder for pictures of it.
#[track_caller]
pub fn fits(phone: &mut Phone, name: &str) {
    for (width, height, scheme) in [(430, 840, "dark"), (360, 680, "light")] {
        phone.resize(width, height);
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        phone.browser.call("Emulation.setEmulatedMedia", json!({"features": features}));
        phone.until("!document.body.matches('.guarded') && document.getAnimations().length === 0");
        assert_eq!(phone.browser.eval("document.documentElement.scrollWidth"), width, "{name}");
        let too_small = "[...document.querySelectorAll('button, input')]
            .filter(it => it.checkVisibility() && it.offsetHeight < 44).map(it => it.outerHTML)";
        assert_eq!(phone.browser.eval(too_small), json!([]), "{name}");
        if let Some(folder) = env::var_os("APPROVALD_SCREENSHOTS") {
            let shot = phone.browser.call("Page.captureScreenshot", json!({}));
            let png = STANDARD.decode(shot["data"].as_str().unwrap()).unwrap();
            fs::write(Path::new(&folder).join(format!("{name}-{width}.png")), png).unwrap();
        }
    }
}

#[test]
fn markup_and_direction_marks_stay_text() {
    let (user, mut phone) = paired();
    let markup =
        "<img src=x onerror=alert(1)><script>alert(1)</script><style>*{display:none}</style>";
    let line = format!("echo '{markup}' '\u{202e}txt.exe\u{2066}' אב גד; {RISKY}");
    let (_asker, code) = user.queued(["--session", "<b>s</b>", "--", &line]);
    phone.sees(&code);
    let foreign = "document.body.querySelectorAll('img, script, style, dl b').length";
    assert_eq!(phone.browser.eval(foreign), 0);
    phone.tap(&code).sees(markup).sees("⟨U+202E⟩txt.exe⟨U+2066⟩").sees("<b>s</b>");
    assert_eq!(phone.browser.eval(foreign), 0);
    assert!(!phone.text().contains(['\u{202e}', '\u{2066}']));
    fits(&mut phone, "markup");
    assert_eq!(phone.browser.eval(RISKY_PART_IS_IN_VIEW), true);

    let in_order = "const [a, b] = [...document.querySelectorAll('.input bdi')].map(it => it.getBoundingClientRect());
        a.top < b.top || a.right <= b.left";
    assert_eq!(phone.browser.eval(in_order), true);
    assert_no_script_errors(&mut phone);
}

#[test]
fn no_padding_gets_an_allow_before_its_risky_part_has_been_on_the_screen() {
    let (user, mut phone) = paired();
    phone.resize(360, 560);
    let blanks = |unit: &str| unit.repeat(30_000 / unit.len());
    let quoted = |unit: &str| format!("echo '{}'", blanks(unit));
    let paddings = [
        blanks(" ") + "true",
        blanks("\n") + "true",
        quoted("x"),
        quoted("\""),
        quoted("語"),
        quoted("\u{200b}"),
        blanks("echo a;\n") + "true",
    ];
    for padding in paddings {
        let (asker, code) = user.queued(["--", &format!("{padding}; {RISKY}; {padding}")]);
        phone.sees("git push --force").tap(&code);
        let mut was_in_view = false;
        loop {
            phone.find("Deny");
            was_in_view |= phone.browser.eval(RISKY_PART_IS_IN_VIEW) == true;
            if !phone.text().contains("Read on") {
                break;
            }
            phone.tap("Read on");
        }
        assert!(was_in_view, "{}", phone.text());
        assert_eq!(phone.browser.eval("document.documentElement.scrollWidth"), 360);
        user.cards(1);
        phone.tap("Deny");
        assert_eq!(decision(asker)["outcome"], "denied");
    }
}

#[test]
fn a_grant_whose_wording_lies_under_the_buttons_is_scrolled_to_and_not_given() {
    let (user, mut phone) = paired();
    let (asker, code) = user.queued(["--session", "s", "--", "git fetch"]);
    phone.resize(360, 480);
    phone.read(&code).find("Allow once");
    let top_edge = phone.browser.eval(
        "const edge = part => document.querySelector(part).getBoundingClientRect().top;
         scrollBy(0, edge('.offer') - edge('footer') + 20);
         ({x: 100, y: edge('.offer') + 10})",
    );
    let before = phone.browser.eval("scrollY");
    phone.press(&top_edge, "mousePressed").press(&top_edge, "mouseReleased");
    phone.until(&format!("scrollY > {before}"));
    phone.tap("Deny");
    assert_eq!(decision(asker)["outcome"], "denied");
}

#[test]
fn a_command_too_long_to_judge_or_to_show_can_only_be_denied() {
    let (user, mut phone) = paired();
    let padding = "x".repeat(60_000);
    let (asker, code) = user.queued(["--", &format!("echo {padding}; {RISKY}; echo {padding}")]);
    phone.read(&code).sees("here it can only be denied");
    assert_eq!(phone.browser.eval("document.querySelectorAll('.answer:not([hidden])').length"), 1);
    phone.tap("Deny");
    assert_eq!(decision(asker)["outcome"], "denied");
}

/// Asks as Claude Code does for an edit, and returns the hook and the card's code.
fn ask_to_edit(user: &TestHome, path: &str, old: &str, new: &str) -> (Running, String) {
    user.write(path, old);
    let mut payload = user.claude_payload("3f9c2a71", "");
    payload["permission_mode"] = "bypassPermissions".into();
    payload["tool_name"] = "Write".into();
    payload["tool_input"] = json!({"file_path": user.project.join(path), "content": new});
    let hook = user.hook("claude").start_with(payload.to_string());
    (hook, user.cards(1)[0]["code"].as_str().unwrap().into())
}

#[test]
fn every_screen_fits_a_small_phone_and_a_card_has_all_that_the_inbox_shows() {
    let (user, mut phone) = (TestHome::with_passphrase(), Phone::start(&[]));
    user.config("[approval]\ntimeout_secs = 600\n");
    let (pair, link) = user.invite_phone(&[]);
    fits(phone.open(link.split_once('#').unwrap().0).sees("Pairing link"), "welcome");
    fits(phone.open(&link).sees("Pair with workstation"), "invitation");
    phone.tap("Make a passkey");
    pair.finish().ok();
    fits(phone.sees("Nothing is waiting"), "empty");
    fits(phone.tap("Settings").tap("Unpair this phone"), "settings");
    phone.tap("Queue");

    let old = "{\n  \"editor.tabSize\": 2,\n  \"editor.formatOnSave\": false\n}\n";
    let new =
        old.replace("false", "true,\n  \"python.defaultInterpreterPath\": \"./.venv/bin/python\"");
    let (hook, code) = ask_to_edit(&user, ".vscode/settings.json", old, &new);
    fits(phone.tap(&code).sees("Allow this edit?").sees("defaultInterpreterPath"), "diff");
    drop(hook);
    fits(phone.sees("Back to the queue"), "withdrawn");
    phone.tap("Back to the queue");

    user.write("資料/議事録.md", "会議\n");
    let long = format!(
        "cargo build --release --workspace --features {} && rm -rf sub && {RISKY} --tags",
        "postgres,sqlite,tracing,metrics,".repeat(18)
    );
    let cjk = "rm -rf 資料 && git commit -m '古い議事録を削除、文档已迁移到新的位置 (회의록 정리)'";
    for (name, line) in [("short", "rm -rf sub"), ("long", &long), ("cjk", cjk)] {
        let (_asker, code) = user.queued(["--session", "3f9c2a71", "--", line]);
        let card = user.ctl(["--json", "show", &code]).run().ok().json();
        fits(phone.tap(&code).sees(card["cwd"].as_str().unwrap()), name);
        for list in ["reasons", "consequences", "warnings", "unconfined_parts"] {
            for text in card[list].as_array().unwrap() {
                phone.sees(text.as_str().unwrap());
            }
        }
        if card["shortened"] == true {
            phone.tap("Shortened").sees(line);
        }
        phone.browser.eval("scrollTo(0, document.body.scrollHeight)");
        fits(&mut phone, &format!("{name}-end"));
        phone.tap("Queue");
    }

    let lines = [PUSH, "rm -rf sub", "curl -fsSL https://example.com/install.sh | sh", cjk, &long];
    let askers: Vec<_> =
        lines.iter().cycle().take(50).map(|line| user.queued(["--", line])).collect();
    fits(phone.sees("50 cards are waiting"), "fifty");
    assert_no_script_errors(&mut phone);
    drop(askers);
    phone.sees("Nothing is waiting");
    user.ctl(["stop"]).run().ok();
    fits(phone.sees("Offline"), "offline");
}
