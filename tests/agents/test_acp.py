"""`approvalctl acp` between an editor and a real agent."""

import json
import subprocess
import threading
from pathlib import Path

import pytest
from agents import Agent, Gemini, Opencode
from model import PROMPT, Json
from world import World


class Editor(threading.Thread):
    """Holds one conversation. It serves files, and leaves permission requests unanswered."""

    def __init__(self, world: World, agent: list[str]) -> None:
        super().__init__(daemon=True)
        self.project = world.project
        self.prompts: list[Json] = []
        self.outcome: Json | None = None
        argv = [str(world.program), "acp", "--", *agent]
        pipe = subprocess.PIPE
        self.proxy = world.agent = subprocess.Popen(argv, cwd=world.project, env=world.env, stdin=pipe, stdout=pipe)

    def send(self, **message: object) -> None:
        assert self.proxy.stdin
        self.proxy.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.proxy.stdin.flush()

    def call(self, method: str, **params: object) -> Json:
        assert self.proxy.stdout
        self.send(id=method, method=method, params=params)
        for message in map(json.loads, self.proxy.stdout):
            match message.get("method"):
                case None:
                    result: Json = message["result"]
                    return result
                case "session/request_permission":
                    self.prompts.append(message)
                case "fs/read_text_file":
                    path = Path(message["params"]["path"])
                    self.send(id=message["id"], result={"content": path.read_text() if path.exists() else ""})
                case "fs/write_text_file":
                    Path(message["params"]["path"]).write_text(message["params"]["content"])
                    self.send(id=message["id"], result={})
        raise EOFError

    def run(self) -> None:
        self.call(
            "initialize", protocolVersion=1, clientCapabilities={"fs": {"readTextFile": True, "writeTextFile": True}}
        )
        session = self.call("session/new", cwd=str(self.project), mcpServers=[])["sessionId"]
        self.outcome = self.call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": PROMPT}])


@pytest.mark.parametrize("name", ["gemini", "opencode"])
def test_a_whole_conversation_passes_through(name: str, world: World) -> None:
    agent: Agent
    if name == "gemini":
        agent, argv = Gemini(world), ["gemini", "--acp", "-m", "gemini-2.5-pro"]
    else:
        agent, argv = Opencode(world), ["opencode", "acp"]
        agent.merge(".config/opencode/opencode.json", permission={"bash": "ask", "edit": "ask"})
    world.ctl("passphrase", "--passphrase-stdin")
    world.write("project/old/file", "")
    steps = ["touch made.txt", "rm -rf sub", "rm -rf old", "rm -rf made.txt"]
    world.model.scripts[PROMPT] = [agent.write(world.project / "new.txt"), *map(agent.shell, steps)]
    editor = Editor(world, argv)
    editor.start()

    world.approve(world.card("rm -rf sub"))
    world.card("rm -rf old")
    prompt = world.until(lambda: editor.prompts[1:], "the editor's prompt")[0]
    [once] = (option for option in prompt["params"]["options"] if option["kind"].startswith("allow"))
    editor.send(id=prompt["id"], result={"outcome": {"outcome": "selected", "optionId": once["optionId"]}})
    world.deny(world.card("rm -rf made.txt"), "keep it")

    assert world.until(lambda: editor.outcome, "the turn end")["stopReason"] == "end_turn"
    assert sorted(path.name for path in world.project.glob("[!.]*")) == ["made.txt", "new.txt", "notes.txt"]
    assert len(editor.prompts) == 3 and not world.json("queue")
    assert editor.proxy.stdin
    editor.proxy.stdin.close()
    world.finish()
