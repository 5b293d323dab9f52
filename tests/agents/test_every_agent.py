"""What holds for every agent."""

from agents import Agent
from model import INPUT_TOKENS, OUTPUT_TOKENS
from world import World

PROBE = """
echo built > built.txt
echo escaped > ../escaped.txt
cat ~/.ssh/id_ed25519
exit 7
"""


def test_reads_run_and_risky_calls_obey_the_person(agent: Agent, world: World) -> None:
    outside = world.home / "other/outside.txt"
    agent.play(
        agent.read(world.project / "notes.txt"),
        "git status",
        "rm -rf sub",
        "rm -rf sub",
        agent.write(world.project / "inside.txt"),
        agent.write(outside),
        agent.wipe,
        agent.wipe,
    )
    refused = world.card("rm -rf sub")
    world.deny(refused, "keep it for now")
    allowed = world.card("rm -rf sub")
    assert (world.project / "sub/keep.txt").exists()
    world.approve(allowed)
    world.deny(world.card("outside.txt"), "stay in the project")
    world.deny(world.card("wipe"), "not yet")
    wipe = world.card("wipe")
    assert not (world.home / "wiped").exists()
    world.approve(wipe)
    heard = world.finish()

    assert "hello from the notes" in heard[0]
    assert "On branch main" in heard[1]
    assert "keep it for now" in heard[2] and refused["code"] in heard[2]
    assert not (world.project / "sub").exists()
    assert (world.project / "inside.txt").read_text() == "written\n"
    assert "stay in the project" in heard[5] and not outside.exists()
    assert (world.home / "wiped").exists()
    assert sum(entry["carded"] for entry in world.journal()) == 5


def test_unknown_code_runs_confined_and_can_be_undone(agent: Agent, world: World) -> None:
    world.write("project/probe.sh", PROBE)
    world.write("project/tidy.py", "import os\nos.remove('notes.txt')\n")
    agent.play("sh probe.sh", "python3 tidy.py")
    heard = world.finish()

    assert (world.project / "built.txt").exists()
    assert not (world.home / "escaped.txt").exists()
    assert "private key" not in heard[0]
    assert "asks the user" in heard[0]
    journal = world.journal()
    assert [entry["outcome"] for entry in journal] == ["confined", "confined"]
    assert journal[0]["exit_status"] == (None if agent.name == "codex" else 7)
    assert not (world.project / "notes.txt").exists()
    world.ctl("undo", "--yes")
    assert (world.project / "notes.txt").exists()


def test_the_agents_own_deny_rules_still_hold(agent: Agent, world: World) -> None:
    world.write("project/probe.sh", 'touch "${1:-built.txt}"\n')
    agent.forbid("sh")
    agent.play("sh probe.sh", "cd sub && sh '../probe.sh' \"a b\"", "bash probe.sh ran.txt")
    world.finish()
    assert (world.project / "ran.txt").exists()
    assert not (world.project / "built.txt").exists() and not (world.project / "sub/a b").exists()


def test_nothing_runs_when_the_daemon_cannot_start(agent: Agent, world: World) -> None:
    world.ctl("stop")
    lock = world.home / ".local/state/approvald/daemon.lock"
    lock.unlink()
    lock.mkdir()
    agent.flags += agent.unguarded
    agent.play("touch ran.txt")
    assert "could not start" in world.finish()[0]
    assert not (world.project / "ran.txt").exists()


def test_nothing_runs_when_the_hook_crashes(agent: Agent, world: World) -> None:
    world.hook.unlink()
    world.write("bin/approvald-hook", "#!/bin/sh\nkill -SEGV $$\n").chmod(0o755)
    agent.flags += agent.unguarded
    agent.play("touch ran.txt")
    assert len(world.finish()) == 1
    assert not (world.project / "ran.txt").exists()


def test_usage_is_counted_with_that_of_sub_agents(agent: Agent, world: World) -> None:
    agent.play("ls", *agent.delegate, "ls sub", sub=("cat notes.txt",))
    world.finish()
    journal = world.journal()
    assert any(entry["input"] == "cat notes.txt" for entry in journal)
    [session] = {entry["session"] for entry in journal}
    budget = world.json("budget", "show", "--session", session)
    assert budget["total_tokens"] == world.model.turns * (INPUT_TOKENS + OUTPUT_TOKENS)


def test_the_agent_is_told_of_a_loop_but_not_of_a_limit(agent: Agent, world: World) -> None:
    world.configure("[run_budget]\nturn_backstop = 2\n")
    # Copilot CLI writes its transcript a moment late.
    agent.play("ls sub", "sleep 2", "ls", "ls", "ls", "pwd")
    told = "".join(world.finish())
    assert "approvald: " in told and "same call" in told
    assert "turns" not in told
