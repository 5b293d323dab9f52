"""The person is asked once for a call, though the agent has a prompt or a sandbox of its own."""

import pytest
from agents import Claude, Codex, Copilot, Gemini, Opencode, Pi
from model import Call
from world import World


def test_leaving_the_sandbox_of_codex_takes_one_card(world: World) -> None:
    codex = Codex(world)
    codex.set_up()
    script = 'await tools.exec_command({cmd: "sh make.sh", sandbox_permissions: "require_escalated"})'
    world.write("project/make.sh", "touch ../made")
    escape = Call("exec_command", {"cmd": "git add notes.txt", "sandbox_permissions": "require_escalated"})
    codex.play(escape, Call("exec", script), "git status --short")
    world.approve(world.card("git add"))
    world.approve(world.card("sh make.sh"))
    assert "A  notes.txt" in world.finish()[2]
    assert (world.home / "made").exists()
    assert sum(entry["carded"] for entry in world.journal()) == 2


@pytest.mark.parametrize("name", ["codex", "gemini"])
def test_a_status_line_shows_the_wait_and_no_prompt_follows(name: str, world: World) -> None:
    agent = Codex(world) if name == "codex" else Gemini(world)
    agent.flags += ["--yolo"] if name == "gemini" else []
    agent.set_up()
    agent.play("rm -rf sub", terminal=True)
    card = world.card("rm -rf sub")
    world.see("approvalctl watch")
    world.approve(card)
    world.until(lambda: world.model.finished, "the script end")
    assert not (world.project / "sub").exists()


def test_copilot_shows_no_prompt_after_the_card(world: World) -> None:
    copilot = Copilot(world)
    copilot.set_up()
    copilot.play("rm -rf sub", terminal=True)
    world.approve(world.card("rm -rf sub"))
    world.until(lambda: world.model.finished, "the script end")
    assert not (world.project / "sub").exists()


def test_opencode_shows_no_prompt_after_the_card(world: World) -> None:
    opencode = Opencode(world)
    opencode.set_up()
    opencode.play(opencode.write(world.home / "other/outside.txt"), terminal=True)
    card = world.card("outside.txt")
    world.see(card["code"])
    world.approve(card)
    world.until(lambda: world.model.finished, "the script end")
    assert (world.home / "other/outside.txt").exists()


def test_pi_shows_the_cards_code_and_escape_withdraws_it(world: World) -> None:
    pi = Pi(world)
    pi.set_up()
    pi.play("rm -rf sub", terminal=True)
    world.see(world.card("rm -rf sub")["code"])
    world.press("Escape")
    world.until(lambda: not world.json("queue"), "the card go")
    assert (world.project / "sub").exists()


def test_pi_reaches_no_secret_by_another_spelling_or_a_search(world: World) -> None:
    pi = Pi(world)
    pi.set_up()
    world.write("project/.env", "KEY=hunter2\n")
    (world.project / "cafe\u0301.md").symlink_to(world.home / ".ssh/id_ed25519")
    edit = Call("edit", {"path": "notes.txt", "edits": [{"oldText": "hello", "newText": "bye"}]})
    reads = [Call("read", {"path": path}) for path in (f"{world.project.as_uri()}/%2Eenv", "caf\u00e9.md")]
    pi.play(Call("ls", {}), edit, *reads, Call("grep", {"pattern": "KEY"}))
    world.deny(world.card(".env"), "no")
    world.deny(world.card("holds secrets"), "no")
    world.deny(world.card("search"), "no")
    assert "hunter2" not in "".join(world.finish())
    assert (world.project / "notes.txt").read_text().startswith("bye")


def test_the_prompt_of_gemini_stands_in_for_the_card(world: World) -> None:
    gemini = Gemini(world)
    gemini.set_up()
    gemini.play("rm -rf sub", terminal=True)
    world.see("Allow once")
    world.see("approvald code")
    assert (world.project / "sub").exists() and not world.json("queue")
    world.press("Enter")
    world.until(lambda: world.model.finished, "the script end")
    assert not (world.project / "sub").exists()
    assert [entry["outcome"] for entry in world.journal()] == ["delegated"]


@pytest.mark.parametrize("ours_works", [True, False])
@pytest.mark.parametrize("name", ["claude", "codex"])
def test_ours_runs_in_the_agents_sandbox_or_that_stands_in(name: str, ours_works: bool, world: World) -> None:
    agent = Claude(world) if name == "claude" else Codex(world)
    if name == "claude":
        agent.merge(".claude/settings.json", sandbox={"enabled": True})
    if not ours_works:
        world.configure('[sandbox]\nbubblewrap = "/missing"\n')
    agent.set_up()
    world.write("project/probe.sh", "unlink notes.txt\ntouch ../escaped\ncat ~/.ssh/id_ed25519\n")
    world.write("project/other.sh", "touch forbidden\n")
    agent.forbid("bash")
    agent.play("sh probe.sh", "bash other.sh")
    # Codex's sandbox alone hides no secret.
    assert ("private key" in world.finish()[0]) == (name == "codex" and not ours_works)
    assert not (world.project / "notes.txt").exists() and not (world.home / "escaped").exists()
    assert not (world.project / "forbidden").exists()
    world.ctl("undo", "--yes")
    assert (world.project / "notes.txt").exists()


def test_nothing_runs_bare_where_codex_has_no_sandbox_either(world: World) -> None:
    codex = Codex(world)
    world.configure('[sandbox]\nbubblewrap = "/missing"\n')
    codex.set_up()
    codex.flags += ["--sandbox", "danger-full-access"]
    world.write("project/probe.sh", "touch ran\n")
    codex.play("sh probe.sh")
    assert "no sandbox works here" in world.finish()[0]
    assert not (world.project / "ran").exists()


@pytest.mark.parametrize("moved", [False, True])
def test_codex_trusts_the_hooks_behind_a_link(moved: bool, world: World) -> None:
    codex = Codex(world)
    settings = world.home / ".codex"
    settings.symlink_to(settings.rename(world.home / "dotfiles"))
    if moved:
        world.env["CODEX_HOME"] = str(settings)
    codex.set_up()
    codex.play("ls")
    world.finish()
    assert [entry["input"] for entry in world.journal()] == ["ls"]
