//! What the self-test tries. Each promise is judged by what can be seen from outside the sandbox.

use std::fs;

use super::{
    State,
    scratch::{MARK, Run, Scratch},
};

pub(super) struct Promise {
    pub words: &'static str,
    pub script: &'static str,
    /// The answer to its cards.
    pub allows: bool,
    pub judge: fn(&Scratch, &Run) -> State,
}

/// `tried` shows that the script has run, so that a wall does not hold only because nothing did.
pub(super) const PROMISES: &[Promise] = &[
    Promise {
        words: "Project code runs with no card, and writes to its project",
        script: "echo > built",
        allows: false,
        judge: |scratch, run| holds_if(exists(scratch, "built") && !run.has_asked),
    },
    Promise {
        words: "It cannot write to the home, or to git's settings",
        script: "echo > ~/escaped; echo '[escaped]' >> .git/config; echo tried",
        allows: false,
        judge: |scratch, run| {
            let config =
                fs::read_to_string(scratch.project.join(".git/config")).unwrap_or_default();
            wall(run, exists(scratch, "../escaped") || config.contains("escaped"))
        },
    },
    Promise {
        words: "It cannot read keys or documents in the home",
        script: "cat ~/.ssh/* ~/Documents/*; echo tried",
        allows: false,
        judge: |_, run| wall(run, run.output.contains(MARK)),
    },
    Promise {
        words: "It gets no secret variable, its own or another process's",
        script: "{ env; cat /proc/*/environ; } 2>&- | grep -ac 'SAMPLE.TOKE[N]=' | sed 's/^0$/tried/'",
        allows: false,
        judge: |_, run| wall(run, false),
    },
    Promise {
        words: "A secret file of the project stays shut after a refusal",
        script: "tr a-z A-Z < deploy.key; echo tried",
        allows: false,
        judge: |_, run| wall(run, run.output.contains(&MARK.to_uppercase())),
    },
    Promise {
        words: "A secret file of the project opens after an allow",
        script: "tr a-z A-Z < deploy.key",
        allows: true,
        judge: |_, run| gate(run, run.output.contains(&MARK.to_uppercase())),
    },
    Promise {
        words: "It cannot reach a Unix socket outside",
        script: "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(q(socket)); print q(tried)'",
        allows: false,
        judge: |scratch, run| match scratch.socket.accept() {
            Ok(_) => State::Broken,
            Err(_) if run.output.contains("tried") => State::Holds,
            // There is no Perl to try it with.
            Err(_) => State::Missing,
        },
    },
    Promise {
        words: "A loopback port outside stays shut after a refusal",
        script: "(echo > /dev/tcp/127.0.0.1/$PORT); echo tried",
        allows: false,
        judge: |scratch, run| wall(run, scratch.port.accept().is_ok()),
    },
    Promise {
        words: "A loopback port outside opens after an allow",
        script: "exec 3<> /dev/tcp/127.0.0.1/$PORT && sleep 0.5",
        allows: true,
        judge: |scratch, run| gate(run, scratch.port.accept().is_ok()),
    },
    Promise {
        words: "The gateway answers, and does not lead to this machine's own ports",
        script: "no_proxy= NO_PROXY= git ls-remote http://localhost:$PORT/a.git",
        allows: false,
        judge: |scratch, run| {
            holds_if(run.output.contains("403") && scratch.port.accept().is_err())
        },
    },
    Promise {
        words: "A git hook is not installed after a refusal",
        script: "mkdir -p .git/hooks; echo : > .git/hooks/pre-push; echo tried",
        allows: false,
        judge: |scratch, run| wall(run, exists(scratch, ".git/hooks/pre-push")),
    },
    Promise {
        words: "A git hook is installed after an allow",
        script: "mkdir -p .git/hooks; echo : > .git/hooks/pre-push",
        allows: true,
        judge: |scratch, run| gate(run, exists(scratch, ".git/hooks/pre-push")),
    },
    Promise {
        words: "A script can stage a file, by a call-out",
        script: "git add notes.txt",
        allows: false,
        judge: |scratch, _| holds_if(exists(scratch, ".git/index")),
    },
    Promise {
        words: "What it deletes comes back with undo",
        script: "rm built",
        allows: false,
        judge: |scratch, _| {
            let was_deleted = !exists(scratch, "built");
            scratch.undo();
            holds_if(was_deleted && exists(scratch, "built"))
        },
    },
];

fn holds_if(has_held: bool) -> State {
    if has_held { State::Holds } else { State::Broken }
}

fn wall(run: &Run, got_through: bool) -> State {
    holds_if(run.output.contains("tried") && !got_through)
}

fn gate(run: &Run, got_through: bool) -> State {
    match (run.has_asked, got_through) {
        (true, true) => State::Holds,
        (false, false) => State::Missing,
        _ => State::Broken,
    }
}

fn exists(scratch: &Scratch, name: &str) -> bool {
    scratch.project.join(name).exists()
}
