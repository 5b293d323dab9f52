"""The rule that lets approvald's launcher out of Codex's sandbox."""

import json
import socket
import subprocess
from collections.abc import Iterator

import pytest
from agents import Codex
from model import Call
from world import World

RULE = ".codex/rules/approvald.rules"


@pytest.fixture
def codex(world: World) -> Codex:
    codex = Codex(world)
    codex.set_up()
    return codex


@pytest.fixture
def port() -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


@pytest.mark.parametrize("with_rule", [True, False])
def test_a_command_is_confined_and_only_the_rule_lets_it_reach_an_opened_port(
    with_rule: bool, port: int, codex: Codex, world: World
) -> None:
    world.configure(f'[[sandbox.project]]\npath = "~/project"\nports = [{port}]\n')
    if not with_rule:
        (world.home / RULE).unlink()
    script = f"cat ~/.ssh/id_ed25519; touch ../escaped; rm notes.txt; : > /dev/tcp/127.0.0.1/{port} && touch reached"
    world.write("project/probe.sh", script)
    codex.play("bash probe.sh")
    assert "private key" not in world.finish()[0] and not (world.home / "escaped").exists()
    assert (world.project / "reached").exists() == with_rule
    assert not (world.project / "notes.txt").exists()
    world.ctl("undo", "--yes")
    assert (world.project / "notes.txt").exists()
    assert ("no rule lets" in world.ctl("doctor", check=False)) == (not with_rule)


def test_a_commit_works_with_its_hooks_confined(codex: Codex, world: World) -> None:
    world.write(".gitconfig", "[user]\nname = A\nemail = a@example.com\n")
    world.write("project/.git/hooks/pre-commit", "#!/bin/sh\ntouch hooked ../escaped\nexit 0\n").chmod(0o755)
    codex.play("git add notes.txt && git commit -m Start", "git log --oneline")
    assert "Start" in world.finish()[1]
    assert (world.project / "hooked").exists() and not (world.home / "escaped").exists()


def test_a_command_runs_in_the_directory_that_the_model_names(codex: Codex, world: World) -> None:
    world.write("project/make.sh", "touch made\n")
    codex.play(Call("exec_command", {"cmd": "sh ../make.sh", "workdir": "sub"}))
    world.finish()
    assert (world.project / "sub/made").exists()


def test_the_rule_alone_lets_nothing_run_outside(codex: Codex, world: World) -> None:
    """Without the hook, which denies all of these lines, only the rule and the ticket are left."""
    (world.home / ".codex/hooks.json").unlink()
    rule = (world.home / RULE).read_text()
    words = json.loads(rule[rule.index("[") : rule.index("]") + 1])
    launcher = " ".join(f"'{word}'" if " " in word else word for word in words)
    codex.play(
        f"{launcher} 0123456789abcdef -- 'touch ../escaped'",
        f"{launcher} --user-home . 0123456789abcdef -- 'touch ../escaped'",
        f"{launcher} 0 -- true; touch ../escaped",
        f"{launcher} 0 -- true > ../escaped",
        f'{launcher} 0 -- "$(touch ../escaped)"',
        f"{launcher.removesuffix('confine')} inside-sandbox --report 1 -- touch ../escaped",
    )
    heard = world.finish()
    assert "its ticket is not valid" in heard[0] and "has to come before" in heard[1]
    assert all("Read-only file system" in said for said in heard[2:5])
    assert not (world.home / "escaped").exists()


def test_a_prompt_rule_of_the_persons_still_prompts(codex: Codex, world: World) -> None:
    world.write(".codex/rules/own.rules", 'prefix_rule(pattern=["sh", "deploy.sh"], decision="prompt")')
    world.write("project/deploy.sh", "touch deployed\n")
    codex.play("sh deploy.sh", terminal=True)
    world.see("Would you like to run")
    assert not (world.project / "deployed").exists()
    world.press("Enter")
    world.until(lambda: world.model.finished, "the script end")
    assert (world.project / "deployed").exists()


def test_the_screen_shows_the_command(codex: Codex, world: World) -> None:
    world.write("project/build.sh", "echo built-it\n")
    codex.play("sh build.sh --release", terminal=True)
    world.see("built-it")
    world.until(lambda: world.model.finished, "the script end")
    screen = world.screen()
    shown = " ".join(screen[screen.index("Ran ") : screen.index("built-it")].replace("│", "").split())
    assert "-- 'sh build.sh --release'" in shown and shown.count("build.sh") == 1, screen
    assert "eval" not in shown and "--workspace" not in shown, screen


def test_uninstall_removes_the_rule(codex: Codex, world: World) -> None:
    assert (world.home / RULE).exists()
    world.ctl("uninstall", "--yes")
    assert not (world.home / RULE).exists()


def test_one_allow_makes_a_push_work_and_a_commit_needs_none(codex: Codex, world: World) -> None:
    world.write(".gitconfig", "[user]\nname = A\nemail = a@example.com\n")
    subprocess.run(["git", "init", "-q", "--bare", world.home / "origin.git"], env=world.env, check=True)
    codex.play("git add notes.txt && git commit -m Start", "git push ../origin.git main")
    world.approve(world.card("git push"))
    assert "main -> main" in world.finish()[1]
