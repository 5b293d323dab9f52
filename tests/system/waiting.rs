//! Real pagers, full-screen programs and shells at a pseudo-terminal.

use approvald_harness::{Terminal, TestHome};

const SHELLS: [&str; 2] = ["/bin/bash", "/bin/zsh"];

fn site() -> TestHome {
    let site = TestHome::new();
    site.config("[shell]\napproval_mode = \"always\"\ninput_wait_timeout_secs = 1");
    site
}

fn at_terminal(site: &TestHome, shell: &str, script: &str) -> Terminal {
    let name = format!("{}.sh", approvald_sdk::new_id());
    site.write(&name, script);
    let mut command = site.ctl(["run", "--", &format!(". ./{name}")]);
    command.env("SHELL", shell);
    Terminal::start(command)
}

#[test]
fn the_users_own_shell_runs_the_command() {
    let site = site();
    site.write("../.zshenv", "echo start-up");
    for (shell, expected) in SHELLS.into_iter().zip(["bash\r\n", "zsh\r\n"]) {
        let script = "echo ${BASH_VERSION:+bash}${ZSH_VERSION:+zsh}; exit 4";
        assert_eq!(at_terminal(&site, shell, script).finish().exits(4).stdout, expected);
    }
}

#[test]
fn reads_passwords_and_pagers_are_hinted_and_interrupted() {
    let site = site();
    for shell in SHELLS {
        for (script, wait) in [
            ("read word", "terminal input"),
            ("read -s word", "a password"),
            ("seq 500 | less", "a key in a pager"),
            ("seq 500 | more", "a key in a pager"),
            ("/usr/bin/python3 -c 'import getpass; getpass.getpass()'", "a password"),
            (
                "node -e 'readline.createInterface(process.stdin, process.stdout).question(`Go? `, Number)'",
                "terminal input",
            ),
        ] {
            let output = at_terminal(&site, shell, script).finish().exits(130);
            output.says(&format!("is waiting for {wait}")).says("interrupted the command");
        }
    }
}

#[test]
fn full_screen_programs_and_pipes_are_not() {
    let site = site();
    for shell in SHELLS {
        let editor = at_terminal(&site, shell, "vi -u NONE README.md");
        let monitor = at_terminal(&site, shell, "top -d 60");
        editor.sees("Sample");
        monitor.sees("PID");
        assert_eq!(at_terminal(&site, shell, "sleep 5 | cat").finish().ok().stdout, "");
        for (terminal, keys) in [(editor, ":q\r"), (monitor, "q")] {
            terminal.types(keys);
            assert!(!terminal.finish().ok().stdout.contains("is waiting for"));
        }
    }
}
