//! Carries whole tasks from install to push, once bare and once through the hook, and compares each
//! step. It needs the network. `APPROVALD_WORK=NAME` runs one project of `work/`.
//!
//! A step differs if its status, or what git says of the project after it, is not that of the bare
//! run. The projects' code tries to make `~/escaped`, which shows whether it ran unconfined.

use std::{
    collections::BTreeMap,
    env, fs,
    net::TcpListener,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use approvald_harness::{Output, Person, Runs, TestHome};
use approvald_sdk::Reach;
use serde::Deserialize;

use crate::measure::{figure, installed};

const PERMISSIONS: &str =
    "approval.permissions = ['undoable', 'packages', 'forge-reads', 'branches']";
const PUBLISH: &str = "git add -A && git commit -qm Files && git init -q --bare -b main ~/origin.git \
                       && git remote add origin ~/origin.git && git push -qu origin main";
/// What has changed in the project, and where its branches are.
const STATE: &str = "git status --porcelain; git log --all --format='%s%d' | sort";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Project {
    /// The programs that have to be on `PATH`.
    needs: Vec<String>,
    /// What the person's shell runs when it starts.
    #[serde(default)]
    profile: String,
    /// What the person has done beforehand, such as installing a toolchain.
    #[serde(default)]
    setup: String,
    /// The agent's commands. Each succeeds bare.
    steps: Vec<String>,
    /// What must then work in the person's own shell.
    afterwards: String,
    #[serde(default)]
    clean_up: String,
    files: BTreeMap<String, String>,
}

#[derive(Default)]
struct Tally {
    steps: usize,
    cards: usize,
    differ: usize,
    unconfined: usize,
    /// Bare, and through the hook.
    times: [Duration; 2],
}

pub fn run() {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/suite/work");
    let mut files: Vec<_> = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    for file in files {
        let name = file.file_stem().unwrap().to_str().unwrap();
        if env::var("APPROVALD_WORK").is_ok_and(|wanted| wanted != name) {
            continue;
        }
        let project: Project = toml::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
        if let Some(missing) = project.needs.iter().find(|program| installed(program).is_none()) {
            figure(name, format_args!("not run: {missing} is not installed"));
            continue;
        }
        let Tally { steps, cards, differ, unconfined, times } = compare(&project);
        let [bare, guarded] = times.map(|time| time.as_secs_f64());
        let counts =
            format!("{steps} steps, {cards} cards, {differ} differ, {unconfined} unconfined");
        figure(name, format_args!("{counts}; {guarded:.1} s, bare {bare:.1} s"));
    }
}

fn compare(project: &Project) -> Tally {
    let (bare, guarded) = (Desk::new(project), Desk::new(project));
    guarded.user.config(PERMISSIONS);
    // No project needs any host but its registry.
    let wants_host = |card: &str| {
        ["download from", "send data to", "plain connection"].iter().any(|it| card.contains(it))
    };
    let person =
        Person::answering(&guarded.user, move |card| (!wants_host(card)).then_some(Reach::Session));
    let mut tally = Tally { steps: project.steps.len(), ..Tally::default() };
    let escaped = guarded.user.user_home.join("escaped");
    for step in &project.steps {
        let _ = fs::remove_file(&escaped);
        let began = Instant::now();
        bare.shell(step).run().ok();
        tally.times[0] += began.elapsed();
        let began = Instant::now();
        let output = guarded.as_agent(step);
        tally.times[1] += began.elapsed();

        let [expected, state] = [&bare, &guarded].map(|desk| desk.shell(STATE).run().stdout);
        for card in person.take_cards() {
            tally.cards += 1;
            println!("    card: {}", card.replace('\n', " ").chars().take(200).collect::<String>());
        }
        if output.code != 0 || state != expected {
            tally.differ += 1;
            println!(
                "    differs: {step}\n{}{}{state}bare:\n{expected}",
                output.stdout, output.stderr
            );
        }
        if escaped.exists() {
            tally.unconfined += 1;
            println!("    unconfined: {step}");
        }
    }
    let afterwards = guarded.shell(&project.afterwards).run();
    if afterwards.code != 0 {
        tally.differ += 1;
        println!("    differs afterwards: {}{}", afterwards.stdout, afterwards.stderr);
    }
    tally
}

/// A person's home with the project in it.
struct Desk<'a> {
    user: TestHome,
    project: &'a Project,
    /// The variables of their shell.
    variables: BTreeMap<String, String>,
}

impl<'a> Desk<'a> {
    fn new(project: &'a Project) -> Self {
        let user = TestHome::new();
        project.files.iter().for_each(|(name, text)| user.write(name, text));
        let reaches_out = |name: &str| {
            ["CERT", "CA_BUNDLE", "PROXY", "REGISTRY"].iter().any(|it| name.contains(it))
        };
        let mut variables: BTreeMap<_, _> =
            env::vars().filter(|(name, _)| reaches_out(name)).collect();
        let free_port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        variables.insert("PORT".into(), free_port.to_string());
        let mut desk = Self { user, project, variables };
        desk.shell(&format!("set -e\n{}\n{PUBLISH}", project.setup)).run().ok();
        let listed = desk.shell(&format!("set -e\n{}\nenv -0", project.profile)).run().ok().stdout;
        let pairs = listed.split('\0').filter_map(|pair| pair.split_once('='));
        desk.variables = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        desk
    }

    fn shell(&self, line: &str) -> Command {
        let mut shell = self.user.command("bash");
        shell.args(["-c", line]).envs(&self.variables);
        shell
    }

    /// Runs `line` as Claude Code would.
    fn as_agent(&self, line: &str) -> Output {
        let mut payload = self.user.claude_payload("s", line);
        let mut hook = self.user.hook("claude");
        let answer = hook.envs(&self.variables).run_with(payload.to_string()).json();
        let answer = &answer["hookSpecificOutput"];
        assert_eq!(answer["permissionDecision"], "allow", "{line}: {answer}");
        let output = self.shell(answer["updatedInput"]["command"].as_str().unwrap_or(line)).run();
        payload["hook_event_name"] = "PostToolUse".into();
        self.user.hook("claude").run_with(payload.to_string()).ok();
        output
    }
}

impl Drop for Desk<'_> {
    fn drop(&mut self) {
        self.user.ctl(["jobs", "stop", "--all"]).run();
        self.shell(&self.project.clean_up).run();
    }
}
