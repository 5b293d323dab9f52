"""What is particular to Claude Code."""

import pytest
from agents import Claude
from model import INPUT_TOKENS, OUTPUT_TOKENS
from world import World

NATIVE_PROMPT = "Do you want to"


@pytest.fixture
def claude(world: World) -> Claude:
    claude = Claude(world)
    claude.set_up()
    return claude


def test_the_model_is_told_of_a_lapse_and_of_an_allow(claude: Claude, world: World) -> None:
    world.configure("[approval]\ntimeout_secs = 6\n")
    claude.play("rm -rf sub", "rm -rf sub")
    lapsed, allowed = world.card("rm -rf sub"), world.card("rm -rf sub")
    assert (world.project / "sub").exists()
    world.approve(allowed)
    heard = world.finish()
    assert lapsed["code"] in heard[0] and "approvalctl watch" in heard[0]
    assert allowed["code"] in heard[1]


def test_a_confined_command_keeps_its_directory_output_and_status(claude: Claude, world: World) -> None:
    claude.play("cd sub && python3 -c 'print(6 * 7)'", "pwd", "python3 -c 'exit(3)'", "pwd")
    heard = world.finish()
    assert [entry["outcome"] for entry in world.journal()] == ["confined", "allowed"] * 2
    assert "42" in heard[0]
    assert "Exit code 3" in heard[2]
    assert "project/sub" in heard[1] and "project/sub" in heard[3]


def test_an_allowed_commit_runs_its_git_hooks_confined(claude: Claude, world: World) -> None:
    world.write(".gitconfig", "[user]\nname = A\nemail = a@example.com\n")
    world.write("project/.git/hooks/pre-commit", "#!/bin/sh\ntouch hooked ../escaped\nexit 0\n").chmod(0o755)
    claude.play("git add notes.txt && git commit -m Start", "git log --oneline")
    assert "Start" in world.finish()[1]
    assert (world.project / "hooked").exists() and not (world.home / "escaped").exists()


def test_the_native_prompt_and_the_card_are_both_live(claude: Claude, world: World) -> None:
    for name in "abcd":
        world.write(f"project/{name}/file", "")
    slow = "rm -rf c; until test -e go; do sleep 1; done"
    claude.play("rm -rf a", "rm -rf b", slow, "rm -rf d", terminal=True)

    card = world.card("rm -rf a")
    world.see(NATIVE_PROMPT)
    world.approve(card)
    card = world.card("rm -rf b")
    world.see("rm -rf b")
    world.deny(card, "b stays")

    # The card goes when the person says yes in the terminal, not when the command ends.
    world.card("rm -rf c")
    world.see("rm -rf c")
    world.press("Enter")
    world.until(lambda: not (world.project / "c").exists() and not world.json("queue"), "the card go")
    world.write("project/go", "")

    world.card("rm -rf d")
    world.see("rm -rf d")
    world.press("Escape")
    world.until(lambda: not world.json("queue"), "the card go")

    assert [name for name in "abcd" if (world.project / name).exists()] == ["b", "d"]
    assert "b stays" in world.model.heard[1]
    journal = world.journal()
    assert [entry["outcome"] for entry in journal if entry["carded"]] == ["allowed", "denied"]
    # A call that is answered in the terminal has one entry, which says whether it ran.
    natively_answered = [(entry["outcome"], entry["ran"]) for entry in journal[4:]]
    assert natively_answered == [("delegated", True), ("delegated", False)]


def test_a_native_ask_rule_still_prompts(claude: Claude, world: World) -> None:
    claude.merge(".claude/settings.json", permissions={"ask": ["Bash(touch *)"]})
    claude.play("touch asked.txt", terminal=True)
    world.see(NATIVE_PROMPT)
    world.press("Escape")
    world.see("Interrupted")
    assert not (world.project / "asked.txt").exists()


def test_a_cost_cap_pauses_the_run_until_the_person_extends_it(claude: Claude, world: World) -> None:
    # A turn costs about 0.3 cents at this model's price, so the cap falls in the fourth.
    world.configure('[run_budget]\nmax_usd_micros = 12_000\nescalation = "contain"\n')
    claude.flags += ["--model", "claude-sonnet-4-5"]
    claude.play(*(f"touch {step}" for step in range(12)))

    first = world.card("budget")
    done = len(world.model.heard)
    assert 0 < done < 12 and not (world.project / str(done)).exists()
    world.ctl("budget", "extend", "--session", first["session"], "--passphrase-stdin")
    world.deny(world.card("budget"), "enough")
    further = len(world.finish())

    assert done < further < 12 and not world.model.finished
    assert (world.project / str(done)).exists() and not (world.project / str(further)).exists()
    budget = world.json("budget", "show", "--session", first["session"])
    assert budget["total_tokens"] == world.model.turns * (INPUT_TOKENS + OUTPUT_TOKENS)


def test_asking_to_run_unconfined_takes_one_card_in_the_agents_session(claude: Claude, world: World) -> None:
    world.write("project/make.sh", "touch ../made\n")
    claude.play("sh make.sh", "approvalctl run --unconfined -- 'sh make.sh'")
    card = world.card("sh make.sh")
    assert not (world.home / "made").exists()
    world.approve(card)
    assert "approvalctl run --unconfined -- 'sh make.sh'" in world.finish()[0]
    assert (world.home / "made").exists()
    assert {entry["session"] for entry in world.journal()} == {card["session"]}
