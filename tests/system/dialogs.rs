//! Real zenity and kdialog on a private X server, driven by xdotool.

use std::{
    fs,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use approvald_harness::{Phone, Running, Runs, TestHome, eventually};
use serde_json::Value;

const PUSH: &str = "git push origin main";
/// Longer than the time for which a new dialog takes no answer.
const READING: Duration = Duration::from_millis(1500);

// zenity's buttons, by how many steps they lie from Deny, which has the focus.
const DETAILS: &str = "out space";
const ONCE: &str = "out out space";
const TIMED: &str = "out out out space";
const LATER: &str = "Tab space";

/// A daemon whose only channel is a desktop of its own.
struct Desktop {
    user: TestHome,
    _daemon: Running,
    server: Running,
    display: String,
}

impl Desktop {
    fn new(desktop: &str, config: &str) -> Self {
        let user = TestHome::new();
        user.config(config);
        let options = "-displayfd 1 -screen 0 1366x768x24 -nolisten tcp -noreset";
        let mut server = user.command("Xvfb").args(options.split(' ')).start();
        let display = format!(":{}", server.line().trim());
        let daemon = user.daemon([("DISPLAY", display.as_str()), ("XDG_CURRENT_DESKTOP", desktop)]);
        eventually("the desktop to be found", || {
            let status = user.ctl(["--json", "status"]).run().ok().json();
            (status["desktop"]["available"] == true).then_some(())
        });
        Self { user, _daemon: daemon, server, display }
    }

    fn zenity() -> Self {
        Self::new("GNOME", "")
    }

    fn ask(&self, command: &str) -> (Running, String) {
        self.user.queued(["--session", "s", "--", command])
    }

    fn xdotool(&self) -> Command {
        let mut command = self.user.command("xdotool");
        command.env("DISPLAY", &self.display);
        command
    }

    fn windows(&self, title: &str) -> Vec<String> {
        let found = self.xdotool().args(["search", "--onlyvisible", "--name", title]).run();
        found.stdout.lines().map(Into::into).collect()
    }

    /// The dialog whose title holds `title`, once it is the only one.
    fn dialog(&self, title: &str) -> Dialog {
        eventually(&format!("a dialog for {title}"), || {
            let [window] = self.windows("^approvald ").try_into().ok()?;
            let about =
                self.xdotool().args(["getwindowpid", &window, "getwindowname", &window]).run();
            let (pid, _) =
                about.stdout.split_once('\n').filter(|(_, name)| name.contains(title))?;
            let arguments = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
            Some(Dialog { window, pid: pid.into(), arguments }).filter(Dialog::is_open)
        })
    }

    /// Reads the dialog, presses `keys`, and waits for it to close.
    fn press(&self, title: &str, keys: &str) -> Dialog {
        let dialog = self.dialog(title);
        self.xdotool().args(["windowfocus", "--sync", &dialog.window]).run().ok();
        sleep(READING);
        // Version 3 has them to the left of Deny. Version 4 has them to the right, beyond Later.
        let keys = match self
            .user
            .command("zenity")
            .arg("--version")
            .env("DISPLAY", &self.display)
            .run()
            .stdout
        {
            version if version.starts_with("3.") => keys.replace("out", "Left"),
            _ => keys.replacen("out", "Tab Tab", 1).replace("out", "Tab"),
        };
        self.xdotool().args(["key", "--delay", "60"]).args(keys.split(' ')).run().ok();
        dialog.closes();
        dialog
    }

    /// The journal's entry for a new card that is answered with `keys`.
    fn answer(&self, command: &str, keys: &str) -> Value {
        let (asker, code) = self.ask(command);
        self.press(&code, keys);
        asker.finish();
        self.user.log().pop().unwrap()
    }

    fn signal(&self, pid: &str, signal: &str) {
        self.user.command("sh").args(["-c", &format!("kill -{signal} {pid}")]).run().ok();
    }
}

impl Drop for Desktop {
    fn drop(&mut self) {
        // Killed outright, the server would leave its socket behind.
        if self.server.is_running() {
            self.signal(&self.server.child.id().to_string(), "TERM");
            let _ = self.server.child.wait();
        }
    }
}

struct Dialog {
    window: String,
    pid: String,
    arguments: String,
}

impl Dialog {
    fn is_open(&self) -> bool {
        fs::read(format!("/proc/{}/cmdline", self.pid)).is_ok_and(|arguments| !arguments.is_empty())
    }

    fn closes(&self) {
        eventually("the dialog to close", || (!self.is_open()).then_some(()));
    }

    fn notifier(&self) -> String {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap();
        status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap().trim().into()
    }
}

fn outcome(entry: &Value) -> String {
    ["outcome", "channel", "reach"].map(|field| entry[field].as_str().unwrap_or("-")).join(" ")
}

#[test]
fn with_verify_a_dialog_offers_no_allow_for_such_a_card_and_says_why() {
    let desktop = Desktop::new("GNOME", "[approval]\nverify = ['irrecoverable']\n");
    let (pair, link) = desktop.user.invite_phone(&[]);
    let mut phone = Phone::start(&[]);
    phone.open(&link).tap("Make a passkey");
    desktop.press(desktop.user.cards(1)[0]["code"].as_str().unwrap(), ONCE);
    pair.finish().ok();

    let (asker, code) = desktop.ask("mkfs.ext4 /dev/sdz1");
    let Dialog { arguments, .. } = desktop.dialog(&code);
    assert!(
        arguments.contains("Only a passkey") && !arguments.contains("Allow once"),
        "{arguments}"
    );
    phone.read(&code).tap("Allow once");
    assert_eq!(asker.finish().json()["outcome"], "allowed");
}

#[test]
fn enter_space_and_escape_deny() {
    let desktop = Desktop::zenity();
    for key in ["Return", "space", "Escape"] {
        assert!(outcome(&desktop.answer(PUSH, key)).starts_with("denied desktop"), "{key}");
    }
}

#[test]
fn each_allow_button_gives_its_own_reach() {
    let desktop = Desktop::zenity();
    assert_eq!(outcome(&desktop.answer(PUSH, ONCE)), "allowed desktop once");
    assert_eq!(outcome(&desktop.answer(PUSH, TIMED)), "allowed desktop timed");
    desktop.user.ctl(["ask", "--session", "s", "--", PUSH]).run().ok();
}

#[test]
fn details_pages_through_the_whole_command_and_answers_nothing() {
    let desktop = Desktop::zenity();
    let lines: String = (0..30).map(|n| format!("echo line-{n};\n")).collect();
    let (asker, code) = desktop.ask(&format!("{lines}{PUSH}"));
    let summary = desktop.press(&code, DETAILS).arguments;
    assert!(
        summary.contains("Shortened") && summary.contains(PUSH) && !summary.contains("line-15;")
    );
    assert!(desktop.press(&code, DETAILS).arguments.contains("line-15;"));
    assert!(desktop.press(&code, ONCE).arguments.contains("Page 2 of 2"));
    asker.finish().ok();
}

#[test]
fn cards_take_turns_and_later_passes_to_the_next() {
    let desktop = Desktop::new("GNOME", "[approval]\nremind_secs = 100");
    let ((mut first, one), (second, two)) =
        (desktop.ask(PUSH), desktop.ask("git push origin next"));
    desktop.press(&one, LATER);
    assert!(desktop.press(&two, ONCE).arguments.contains("2 of 2"));
    second.finish().ok();
    assert!(first.is_running());
}

#[test]
fn the_reminder_brings_back_the_same_card_until_it_lapses() {
    let desktop = Desktop::new("GNOME", "[approval]\nremind_secs = 8");
    let (asker, code) = desktop.user.queued(["--timeout", "24", "--", PUSH]);
    let first = desktop.dialog(&code);
    desktop.xdotool().args(["mousemove", "1365", "767", "click", "1"]).run().ok();
    first.closes();
    let second = desktop.dialog(&code);
    assert!(second.arguments.contains(PUSH) && second.arguments.contains(" s left"));
    assert_ne!(second.arguments, first.arguments, "the time left has gone down");
    assert_eq!(asker.finish().exits(1).json()["outcome"], "lapsed");
    eventually("no dialog", || desktop.windows("^approvald ").is_empty().then_some(()));
}

#[tokio::test]
async fn a_card_that_an_inbox_shows_gets_its_dialog_at_the_reminder() {
    let desktop = Desktop::new("GNOME", "[approval]\nremind_secs = 8");
    let setting =
        desktop.user.ctl(["passphrase", "--passphrase-stdin"]).start_with("correct horse\n");
    desktop.press("approvald", ONCE);
    setting.finish().ok();
    let mut inbox = desktop.user.person().await.watch(true).await.unwrap();
    inbox.next().await.unwrap();

    let asked = Instant::now();
    let (_asker, code) = desktop.ask(PUSH);
    desktop.dialog(&code);
    assert!(asked.elapsed() >= Duration::from_secs(8));
}

#[test]
fn a_dialog_closes_when_its_card_is_settled_elsewhere_or_withdrawn() {
    let desktop = Desktop::new("GNOME", "[approval]\nremind_secs = 100");
    let (_asker, code) = desktop.ask(PUSH);
    let dialog = desktop.dialog(&code);
    desktop.user.ctl(["deny", &code]).run().ok();
    dialog.closes();

    let (asker, code) = desktop.ask(PUSH);
    let dialog = desktop.dialog(&code);
    drop(asker);
    dialog.closes();
}

#[test]
fn typing_that_a_dialog_catches_allows_nothing() {
    for name in ["GNOME", "KDE"] {
        // No reminder comes before the test gives up, so only a key can close a dialog.
        let desktop = Desktop::new(name, "[approval]\nremind_secs = 100");
        for keys in ["a Return", "l s Tab Return", "Tab Tab Return", "Up Return", "alt+a Return"] {
            let (_asker, code) = desktop.ask(PUSH);
            let dialog = desktop.dialog(&code);
            let (_next_asker, next_code) = desktop.ask("git push origin next");
            desktop.xdotool().args(["windowfocus", "--sync", &dialog.window]).run().ok();
            // Past the guard, so that the order of the buttons alone has to hold.
            sleep(READING);
            desktop.xdotool().arg("key").args(keys.split(' ')).run().ok();
            // Where they pressed no button, Escape closes the dialog, and so shows that they arrived.
            sleep(READING / 3);
            if dialog.is_open() {
                desktop.xdotool().args(["key", "Escape"]).run().ok();
            }
            dialog.closes();
            // The notifier shows the next dialog only after it has sent any answer to this one.
            let next = desktop.dialog("approvald");
            desktop.user.ctl(["deny", &next_code]).run().ok();
            desktop.user.ctl(["deny", &code]).run();
            next.closes();
        }
        assert_eq!(desktop.user.log().len(), 10);
        assert!(desktop.user.log().iter().all(|entry| entry["outcome"] == "denied"), "{name}");
    }
}

#[test]
fn a_dialog_that_dies_is_no_answer() {
    for name in ["GNOME", "KDE"] {
        let desktop = Desktop::new(name, "");
        let (asker, code) = desktop.ask(PUSH);
        desktop.signal(&desktop.dialog(&code).pid, "KILL");
        assert_eq!(asker.finish().exits(1).json()["outcome"], "unattended");

        let (asker, code) = desktop.ask(PUSH);
        desktop.dialog(&code);
        sleep(READING);
        desktop.signal(&desktop.server.child.id().to_string(), "TERM");
        assert_eq!(asker.finish().exits(1).json()["outcome"], "unattended", "{name}");
    }
}

#[test]
fn a_killed_notifier_leaves_no_dialog_and_its_successor_shows_the_card() {
    let desktop = Desktop::zenity();
    let (asker, code) = desktop.ask(PUSH);
    let dialog = desktop.dialog(&code);
    desktop.signal(&dialog.notifier(), "KILL");
    dialog.closes();
    desktop.press(&code, ONCE);
    asker.finish().ok();

    let (_asker, code) = desktop.ask(PUSH);
    let dialog = desktop.dialog(&code);
    desktop.user.kill_daemon();
    dialog.closes();
}

#[test]
fn kdialog_gives_each_answer() {
    let desktop = Desktop::new("KDE", "");
    assert!(outcome(&desktop.answer(PUSH, "Return")).starts_with("denied desktop"));
    assert!(outcome(&desktop.answer(PUSH, "Escape")).starts_with("denied desktop"));
    assert_eq!(outcome(&desktop.answer(PUSH, "Down Down Return")), "allowed desktop once");
    assert_eq!(outcome(&desktop.answer(PUSH, "Down Down Down Return")), "allowed desktop timed");
}

#[test]
fn markup_in_a_command_reaches_the_dialog_as_text() {
    let desktop = Desktop::zenity();
    let (_asker, code) =
        desktop.ask("curl -T x y && echo '</tt><span size=\"1\">\\n\\074b>\u{202e}' <z");
    let arguments = desktop.dialog(&code).arguments;
    assert!(arguments.contains(
        "&#60;/tt&#62;&#60;span size=&#34;1&#34;&#62;&#92;n&#92;074b&#62;&#10216;U+202E&#10217;"
    ));
    assert_eq!(arguments.matches("</tt>").count(), 1);
}

#[test]
fn an_admission_code_is_only_on_the_screen_and_admits_its_connection() {
    for name in ["GNOME", "KDE"] {
        let desktop = Desktop::new(name, "");
        let (asker, code) = desktop.ask(PUSH);
        let typed = desktop.user.user_home.join("typed");
        desktop.user.command("mkfifo").arg(&typed).run().ok();
        let mut keyboard = fs::File::options().read(true).write(true).open(&typed).unwrap();
        let ctl = desktop.user.ctl(["approve", &code]);
        let mut approve = desktop.user.command("sh");
        approve.args(["-c", "exec \"$@\" <\"$0\""]).arg(&typed).arg(ctl.get_program());
        let approve = approve.args(ctl.get_args()).start();

        let dialog = desktop.dialog("admission code");
        let secret = eventually("the code", || {
            let focus =
                ["windowfocus", "--sync", &dialog.window, "mousemove", "-w", &dialog.window];
            desktop
                .xdotool()
                .args(focus)
                .args(["200", "100", "click", "1", "key", "ctrl+a", "ctrl+c"])
                .run();
            let mut paste = desktop.user.command("xclip");
            let text = paste
                .args(["-o", "-selection", "clipboard", "-display", &desktop.display])
                .run()
                .stdout;
            Some(text.lines().find_map(|line| line.trim().strip_prefix("Code"))?.trim().to_owned())
        });
        assert!(!dialog.arguments.contains(&secret));
        std::io::Write::write_all(&mut keyboard, format!("{secret}\n").as_bytes()).unwrap();
        approve.finish().ok();
        asker.finish().ok();
        assert_eq!(outcome(&desktop.user.log().pop().unwrap()), "allowed desktop_code once");
        dialog.closes();
    }
}

#[test]
fn with_no_desktop_and_no_other_channel_a_request_is_refused_without_a_card() {
    let user = TestHome::new();
    let _daemon = user.daemon([("WAYLAND_DISPLAY", user.user_home.join("gone").to_str().unwrap())]);
    let said =
        user.ctl(["--json", "ask", "--", PUSH]).run().exits(1).says("approvalctl passphrase");
    assert_eq!(said.lines().len(), 1);
    assert_eq!(said.json()["outcome"], "unattended");
}
