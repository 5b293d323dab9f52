//! A rewritten line holds a copy of its command for the host's own rules, in a shell outside the
//! sandbox. That copy must never run.

use approvald_harness::{Runs, program};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{hook, read, user};

const SEED: u64 = 13;
const LINES: usize = 400;

/// Pieces that open, close or escape something, in bash or in zsh.
const PIECES: &[&str] = &[
    "done",
    "fi",
    "else",
    "esac",
    "end",
    "do\\\nne",
    "f\\\ni",
    "}",
    ")",
    "{",
    "(",
    "'",
    "\"",
    "`",
    "\\",
    "\\\n",
    "#",
    "$(",
    "${",
    "$'",
    "<<done",
    "<<'fi'",
    "<<",
    ";",
    ";;",
    "&",
    "|",
    "&&",
    "\n",
    "\n",
    "\r",
    "!",
    "always",
    "while false; do",
    "if false; then",
    "for a in b; do :; done",
    "if :; then :; fi",
    "exit",
    "touch copy-ran",
    "touch copy-ran",
    "; touch copy-ran;",
    "$(touch copy-ran)",
    "\ntouch copy-ran\n",
];

/// Any text can follow the program in a command that the policy confines, if it stands in quotes or
/// in a comment. A host's shell may still read it differently from the policy's parser.
fn commands(random: &mut StdRng) -> [String; 4] {
    let count = random.random_range(1..8);
    let pieces: Vec<_> = (0..count).map(|_| PIECES[random.random_range(..PIECES.len())]).collect();
    let text = pieces.join(if random.random_bool(0.7) { " " } else { "" });
    let quoted = format!("'{}'", text.replace('\'', r"'\''"));
    [
        format!("make; touch copy-ran; {text}"),
        format!("cd . && make {quoted}; touch copy-ran"),
        format!("cd . && make; touch copy-ran # {text}"),
        format!("cd . && make <<'END'\n{text}\nEND\ntouch copy-ran"),
    ]
}

#[test]
fn the_copy_for_the_hosts_rules_never_runs_in_bash_or_zsh() {
    let user = user();
    // It stands in for the launcher, and notes the command that it is given.
    user.write("../launcher", "for word; do last=$word; done; printf %s \"$last\" > launched");
    let stand_in = format!("sh {}", user.user_home.join("launcher").display());
    let mut random = StdRng::seed_from_u64(SEED);
    let (mut rewritten, mut launched) = (0, 0);
    for (number, command) in (0..LINES / 4).flat_map(|_| commands(&mut random)).enumerate() {
        let answer = hook(&user, "claude", &user.claude_payload(&number.to_string(), &command));
        let Some(line) = answer["hookSpecificOutput"]["updatedInput"]["command"].as_str() else {
            continue;
        };
        rewritten += 1;
        let line = line.replacen(program("approvalctl").to_str().unwrap(), &stand_in, 1);
        for shell in [["bash", "--norc"], ["zsh", "-f"]] {
            user.write("launched", "");
            user.command(shell[0]).args([shell[1], "-c", "eval \"$0\"", &line]).run();
            user.command(shell[0]).args([shell[1], "-c", &line]).run();
            assert_eq!(read(&user, "copy-ran"), None, "{}: {line}", shell[0]);
            let given = read(&user, "launched").unwrap();
            assert!(given.is_empty() || given == command, "{}: {line}", shell[0]);
            launched += usize::from(given == command);
        }
    }
    assert!(rewritten > LINES / 2 && launched > rewritten, "{rewritten}, {launched}");
}
