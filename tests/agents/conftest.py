import os
from collections.abc import Iterator
from pathlib import Path

import pytest
from agents import Agent, Claude, Codex, Copilot, Gemini, Opencode, Pi
from world import World


@pytest.fixture
def world(tmp_path_factory: pytest.TempPathFactory) -> Iterator[World]:
    isolated = "APPROVALCTL" in os.environ and not Path("/proc/net/route").read_text().splitlines()[1:]
    assert isolated, "start this suite with tests/agents/run, which cuts it off from the network"
    # A short name, since the daemon's sockets lie below it.
    world = World(tmp_path_factory.mktemp("t"))
    yield world
    world.close()


@pytest.fixture(params=[Claude, Codex, Gemini, Copilot, Opencode, Pi], ids=lambda agent: agent.name)
def agent(request: pytest.FixtureRequest, world: World) -> Agent:
    agent: Agent = request.param(world)
    agent.set_up()
    return agent
