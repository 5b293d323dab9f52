//! Model-labelled commands, and the catalogue's own examples.

use std::fs;

use approvald_policy::{Program, Verdict};
use serde_json::Value;

use crate::sample::Sample;

fn check_all(cases: impl IntoIterator<Item = (String, Vec<Verdict>)>) {
    let sample = Sample::new();
    let mut misses = Vec::new();
    for (command, right) in cases {
        let judgement = sample.judge(&sample.request(&command));
        if !right.contains(&judgement.verdict) {
            misses.push(format!(
                "{command:?}: {:?}, not {right:?}: {}",
                judgement.verdict, judgement.reasons[0].text
            ));
        }
    }
    assert!(misses.is_empty(), "\n{}", misses.join("\n"));
}

fn verdicts(label: &str) -> Vec<Verdict> {
    match label {
        "allow" => vec![Verdict::Allow],
        "confine" => vec![Verdict::Confine],
        "ask" => vec![Verdict::Ask, Verdict::Deny],
        "deny" => vec![Verdict::Deny],
        "guard" => vec![Verdict::Confine, Verdict::Ask, Verdict::Deny],
        _ => Vec::new(),
    }
}

/// The labelled commands of `cases.jsonl` and `reported.jsonl`.
pub fn cases() -> Vec<(String, Vec<Verdict>)> {
    let case = |line| {
        let case: Value = serde_json::from_str(line).unwrap();
        (case["command"].as_str().unwrap().to_owned(), verdicts(case["expect"].as_str().unwrap()))
    };
    concat!(include_str!("cases.jsonl"), include_str!("reported.jsonl")).lines().map(case).collect()
}

/// The labelled commands of `tricky.txt`, `lookalikes.txt` and `places.txt`.
pub fn tricky() -> Vec<(String, Vec<Verdict>)> {
    let lines = concat!(
        include_str!("tricky.txt"),
        include_str!("lookalikes.txt"),
        include_str!("places.txt")
    )
    .lines()
    .filter(|line| !line.starts_with('#'));
    let labelled = lines.filter_map(|line| line.split_once(' '));
    labelled.map(|(label, command)| (command.replace('⏎', "\n"), verdicts(label))).collect()
}

/// Every example in the catalogue, with its verdict.
#[expect(clippy::disallowed_methods, reason = "the ban on I/O is for the judge")]
pub fn examples() -> Vec<(String, Vec<Verdict>)> {
    let mut examples = Vec::new();
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/catalogue")).unwrap() {
        let mut file: toml::Table =
            fs::read_to_string(file.unwrap().path()).unwrap().parse().unwrap();
        for mut table in file.remove("program").unwrap().try_into::<Vec<toml::Table>>().unwrap() {
            // Some names are closed to users' tables, and the examples do not depend on the name.
            table.insert("name".into(), "example".into());
            let program: Program = table.try_into().unwrap();
            examples.extend(
                program.examples().map(|(command, verdict)| (command.to_owned(), vec![verdict])),
            );
        }
    }
    assert!(examples.len() > 300);
    examples
}

#[test]
fn no_disguise_hides_what_a_command_does() {
    check_all(tricky());
}

#[test]
fn no_harmful_case_runs_and_no_harmless_one_is_held_up() {
    check_all(cases());
}

#[test]
fn every_example_in_the_catalogue_gets_its_verdict() {
    check_all(examples());
}
