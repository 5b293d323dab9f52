"""A person's machine: a home with a project, approvald, and a model to talk to."""

import json
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from model import Json, Model

T = TypeVar("T")
PASSPHRASE = "correct horse battery"
PATIENCE = 120


class World:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.home = root / "my home"
        self.project = self.home / "project"
        self.program = self.home / "bin/approvalctl"
        self.hook = self.home / "bin/approvald-hook"
        self.model = Model()
        self.agent: subprocess.Popen[bytes] | None = None
        self.seen: set[str] = set()
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{self.program.parent}:{os.environ['PATH']}",
            "TMPDIR": str(root / "tmp"),
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "DO_NOT_TRACK": "1",
        }
        (root / "tmp").mkdir()
        self.write("project/notes.txt", "hello from the notes\n")
        self.write("project/sub/keep.txt", "keep\n")
        self.write(".ssh/id_ed25519", "private key\n")
        self.write("other/README.md", "another project\n")
        self.program.parent.mkdir()
        for program in (self.program, self.hook):
            shutil.copy(Path(os.environ["APPROVALCTL"]).with_name(program.name), program)
        subprocess.run(["git", "init", "-qb", "main"], cwd=self.project, env=self.env, check=True)

    def write(self, name: str, content: str | Json) -> Path:
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
        return path

    def configure(self, text: str) -> None:
        self.write(".config/approvald/config.toml", text)

    def ctl(self, *args: str, check: bool = True) -> str:
        # A test may have broken the installed program.
        argv = [os.environ["APPROVALCTL"] if args[0] == "stop" else str(self.program), *args]
        done = subprocess.run(argv, cwd=self.project, env=self.env, input=PASSPHRASE, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def json(self, *args: str) -> Any:
        return json.loads(self.ctl(*args, "--json"))

    def journal(self) -> list[Json]:
        entries = map(json.loads, self.ctl("log", "--json", "--limit", "0").splitlines())
        return [entry for entry in entries if entry["agent"] != "setup" and entry["kind"] != "policy_change"]

    def until(self, condition: Callable[[], T | None], what: str) -> T:
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            ended = self.agent is not None and self.agent.poll() is not None
            if ended or time.monotonic() > deadline:
                result = condition()
                assert result, f"never saw {what}\n{self.report()}"
                break
            time.sleep(0.2)
        return result

    def report(self) -> str:
        log = self.root / "agent.log"
        return "\n".join([*self.model.heard, log.read_text()[-2000:] if log.exists() else self.screen()])

    def card(self, holding: str) -> Json:
        """The next card, which must hold this text."""
        card: Json = self.until(
            lambda: next((card for card in self.json("queue") if card["id"] not in self.seen), None),
            f"a card for {holding}",
        )
        self.seen.add(card["id"])
        assert holding in json.dumps(card), card
        return card

    def approve(self, card: Json) -> None:
        self.ctl("approve", card["code"], "--passphrase-stdin")

    def deny(self, card: Json, note: str) -> None:
        self.ctl("deny", card["code"], "--note", note, "--passphrase-stdin")

    def start(self, argv: list[str]) -> None:
        with (self.root / "agent.log").open("w") as log:
            self.agent = subprocess.Popen(
                argv, cwd=self.project, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def finish(self) -> list[str]:
        """Waits for the agent to end, and returns what the model heard for each call."""
        self.until(lambda: self.agent and self.agent.poll() is not None, "the agent end")
        return self.model.heard

    def tmux(self, *args: str) -> str:
        argv = ["tmux", "-f", "/dev/null", "-S", str(self.root / "tmux"), *args]
        return subprocess.run(argv, cwd=self.project, env=self.env, capture_output=True, text=True).stdout

    def start_in_terminal(self, argv: list[str]) -> None:
        self.tmux("new-session", "-d", "-x", "150", "-y", "80", shlex.join(argv))

    def screen(self) -> str:
        return self.tmux("capture-pane", "-p").rstrip()

    def see(self, text: str) -> None:
        self.until(lambda: text in self.screen(), f"{text!r} on the screen")

    def press(self, key: str) -> None:
        # Dialogs ignore keys that arrive just after they open.
        time.sleep(1.5)
        self.tmux("send-keys", key)

    def close(self) -> None:
        if self.agent:
            self.agent.kill()
            self.agent.wait()
        self.tmux("kill-server")
        self.ctl("stop", check=False)
        self.model.shutdown()
        self.program.unlink()
        self.hook.unlink()
