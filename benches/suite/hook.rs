//! The hook from spawn to exit, beside the peers that are on `PATH`, and the plain commands.

use std::process::Command;

use approvald_harness::{Runs, TestHome};

use crate::measure::{figure, installed, output, resident_mb, spread, time, timed};

const PEERS: [(&str, &[&str]); 3] =
    [("cc-toolgate", &[]), ("rippy", &["--mode", "claude"]), ("safe-chains", &[])];
const COMMANDS: [&str; 6] = [
    "git status --short && git log --oneline -5",
    "grep -rn keep sub | head -20",
    "sed -n '1,40p' README.md",
    "cargo test --workspace 2>&1 | tail -30",
    "git push origin main",
    "for f in sub/*.txt; do wc -l \"$f\"; done",
];

pub fn run() {
    let user = TestHome::new();
    let _daemon = user.daemon([]);
    let mut hooks: Vec<(&str, Command)> = vec![("approvald", user.hook("claude"))];
    for (name, args) in PEERS {
        let Some(program) = installed(name) else {
            figure(name, "not on PATH");
            continue;
        };
        let mut command = user.command(program);
        command.args(args);
        hooks.push((name, command));
    }
    let heredoc =
        format!("cat <<'END'\n{}END", "a line of a long commit message or file\n".repeat(800));
    for (size, commands, rounds) in
        [("everyday commands", &COMMANDS[..], 300), ("a 32 KB command", &[heredoc.as_str()], 50)]
    {
        // The hooks take turns, so that all meet the same machine.
        let mut samples = vec![Vec::new(); hooks.len()];
        for round in 0..rounds {
            let payload = user
                .claude_payload(&format!("s{}", round / 6), commands[round % commands.len()])
                .to_string();
            for ((_, hook), samples) in hooks.iter_mut().zip(&mut samples) {
                samples.push(timed(|| drop(output(hook, payload.as_bytes()))));
            }
        }
        hooks
            .iter()
            .zip(samples)
            .for_each(|((name, _), samples)| spread(&format!("{name}, {size}"), samples));
    }
    assert_eq!(user.log().len(), 350, "every call was decided and recorded");

    let mut write = user.claude_payload("large", "");
    write["tool_name"] = "Write".into();
    write["tool_input"] = serde_json::json!({"file_path": user.project.join("big.txt"), "content": "0123456789\n".repeat(400_000)});
    let write = write.to_string();
    time("approvald, a 4 MB file write", 30, |_| {
        assert!(output(&mut hooks[0].1, write.as_bytes()).contains("\"allow\""))
    });
    for args in
        [&["check", "--", COMMANDS[0]][..], &["ask", "--", COMMANDS[0]], &["queue"], &["log"]]
    {
        time(&format!("approvalctl {}", args[0]), 200, |_| {
            assert!(!output(&mut user.ctl(args), b"").is_empty())
        });
    }
    figure(
        "the daemon's memory after that",
        format_args!("{:.1} MB", resident_mb(user.daemon_pid())),
    );
    let payload = user.claude_payload("cold", COMMANDS[0]).to_string();
    let cold = |_| {
        user.ctl(["stop"]).run().ok();
        timed(|| assert!(output(&mut hooks[0].1, payload.as_bytes()).contains("\"allow\"")))
    };
    spread("approvald, starting the daemon first", (0..10).map(cold).collect());
}
