//! `run --here`.

use approvald_harness::{Runs, Terminal, TestHome};

fn here(site: &TestHome, line: &str) -> Terminal {
    let terminal = Terminal::start(site.ctl(["run", "--here", "--", line]));
    terminal.sees("[y/N]");
    terminal
}

#[test]
fn a_yes_at_the_terminal_runs_the_command_with_no_passphrase_set() {
    let site = TestHome::new();
    let terminal = here(&site, "rm -rf sub");
    terminal.sees("rm -rf sub").types("y\n");
    terminal.finish().ok();
    assert!(!site.project.join("sub").exists());
    assert_eq!(site.log()[0]["channel"], "here");
}

#[test]
fn anything_but_a_yes_refuses() {
    let site = TestHome::new();
    for keys in ["\n", "n\n", "yep\n", "\x04"] {
        let terminal = here(&site, "rm -rf sub");
        terminal.types(keys);
        terminal.finish().exits(126).says("denied");
    }
    assert!(site.project.join("sub").exists());
}

#[test]
fn an_answer_from_elsewhere_ends_the_question_and_leaves_the_keyboard_to_the_command() {
    let site = TestHome::with_passphrase();
    let terminal = here(&site, "rm -rf sub; read -p \"$((6 * 7))? \" word; echo \"<$word>\"");
    site.as_person(["approve", site.cards(1)[0]["code"].as_str().unwrap()]).ok();
    terminal.sees("42? ").types("typed\r");
    terminal.finish().ok().says("<typed>");
}

#[test]
fn without_a_terminal_input_cannot_answer() {
    let site = TestHome::new();
    let mut command = site.ctl(["run", "--here", "--timeout", "1", "--", "rm -rf sub"]);
    command.run_with("y\n").exits(126);
    assert!(site.project.join("sub").exists());
}

#[test]
fn a_yes_that_was_typed_before_the_question_does_not_answer_it() {
    let site = TestHome::new();
    let run = site.ctl(["run", "--here", "--", "rm -rf sub"]);
    let mut later = site.command("sh");
    later.args(["-c", "until [ -e typed ]; do sleep 0.1; done; exec \"$@\"", "sh"]);
    later.arg(run.get_program()).args(run.get_args());
    let terminal = Terminal::start(later);
    terminal.types("yes\n").sees("yes");
    site.write("typed", "");
    terminal.sees("[y/N]").types("yes, but only the logs\n");
    terminal.finish().exits(126).says("denied");
}
