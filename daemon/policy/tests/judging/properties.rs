//! Seeded properties. `SEED` and `ROUNDS` in the environment turn the last one into a fuzzer.

use std::{env, thread};

use approvald_policy::{Mode, STACK_BYTES, Verdict};

use crate::corpus;
use crate::sample::Sample;

const FRAGMENTS: &[&str] = &[
    "'", "\"", "\\", "`", "$(", ")", "(", "${", "}", "{", ",", "..", "$((", "))", "[", "]", "[[ ",
    " ]]", "<<A\n", "\nA\n", "<(", "$'", "\\x", "\\u", "é", "…", "*", "~", "=", "-", "/", "#", ";",
    "|", "&", "\n", " ", "$", ":", "%", "@", "<", ">", "\\\n",
];

#[expect(clippy::disallowed_methods, reason = "the ban on I/O is for the judge")]
fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn commands() -> Vec<String> {
    [corpus::cases(), corpus::tricky(), corpus::examples()]
        .concat()
        .into_iter()
        .map(|it| it.0)
        .collect()
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Refusing to analyse a line asks, so a denial may turn into a card, but into nothing looser.
fn strictness(sample: &Sample, command: &str) -> Verdict {
    sample.shell(command).verdict.min(Verdict::Ask)
}

#[test]
fn respelling_never_makes_a_verdict_looser() {
    let (sample, mut random) = (Sample::new(), fastrand::Rng::with_seed(1));
    for command in commands() {
        let script = quoted(&command);
        let mut spellings = vec![
            format!("  {command}"),
            format!("bash -c {script}"),
            format!("eval {script}"),
            format!("timeout 5 env nice bash -c {script}"),
        ];
        let plain = |c: char| c.is_ascii_alphanumeric() || " -./_".contains(c);
        if command.chars().all(plain)
            && !["if ", "time ", "coproc "].iter().any(|it| command.starts_with(it))
        {
            let mut respell = |word: &str| {
                let (start, end) = word.split_at(random.usize(..word.len().max(1)));
                random
                    .choice([
                        format!("{start}''{end}"),
                        format!("\"{start}\"{end}"),
                        format!("{start}\\{end}"),
                        format!("$'{word}'"),
                    ])
                    .unwrap()
            };
            spellings.push(
                command.split_whitespace().map(&mut respell).collect::<Vec<_>>().join(" \t\\\n "),
            );
            spellings.push(format!("command {command}"));
        }
        let before = strictness(&sample, &command);
        for spelling in spellings {
            assert!(
                strictness(&sample, &spelling) >= before,
                "{spelling:?} is looser than {before:?}"
            );
        }
    }
}

#[test]
fn adding_a_part_never_makes_a_verdict_looser() {
    let (sample, commands, mut random) = (Sample::new(), commands(), fastrand::Rng::with_seed(2));
    let simple: Vec<_> = commands
        .iter()
        .filter(|it| !it.contains(['#', '\n', '&']) && !it.starts_with("if "))
        .collect();
    for command in &simple {
        let (other, joint) =
            (random.choice(&simple).unwrap(), random.choice([";", "&&", "||", "|", "\n"]).unwrap());
        for line in [
            format!("{command} {joint} {other}"),
            format!("ls; {command}"),
            format!("echo \"$( {command} )\""),
        ] {
            // Beside code, a signal or a local call asks at a gate, once its target is known.
            let asks_later = || {
                sample
                    .shell(&line)
                    .reasons
                    .iter()
                    .any(|it| it.cause == approvald_policy::Cause::Job)
            };
            assert!(
                strictness(&sample, &line) >= strictness(&sample, command) || asks_later(),
                "{line:?}"
            );
        }
    }
}

#[test]
fn a_stricter_mode_never_allows_more() {
    let mut sample = Sample::new();
    for command in commands() {
        let verdicts = Mode::ALL.map(|mode| {
            sample.mode = mode;
            sample.shell(&command).verdict
        });
        assert!(verdicts.is_sorted_by(|a, b| a >= b), "{command:?}: {verdicts:?}");
    }
}

fn with_judging_stack(test: impl FnOnce() + Send + 'static) {
    thread::Builder::new().stack_size(STACK_BYTES).spawn(test).unwrap().join().unwrap();
}

#[test]
fn no_input_of_the_greatest_size_panics() {
    with_judging_stack(|| {
        let sample = Sample::new();
        for line in include_str!("hostile.jsonl").lines() {
            let shape: serde_json::Value = serde_json::from_str(line).unwrap();
            assert!(!sample.shell(&crate::shape::command_of(&shape)).reasons.is_empty());
        }
    });
}

#[test]
fn no_mutation_panics_or_gets_a_span_outside_its_line() {
    with_judging_stack(|| {
        let (sample, commands) = (Sample::new(), commands());
        let mut random = fastrand::Rng::with_seed(setting("SEED", 3));
        for _ in 0..setting("ROUNDS", 10_000) {
            let mut line = random.choice(&commands).unwrap().clone();
            for _ in 0..random.usize(1..5) {
                let at = line.floor_char_boundary(random.usize(..=line.len()));
                let end = line.floor_char_boundary(at + random.usize(..3));
                line.replace_range(at..end, random.choice(FRAGMENTS).unwrap());
            }
            let judged =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| sample.shell(&line)));
            assert!(
                judged.is_ok_and(|it| it
                    .parts
                    .iter()
                    .all(|part| line.get(part.span.clone()).is_some())),
                "{line:?}"
            );
        }
    });
}
