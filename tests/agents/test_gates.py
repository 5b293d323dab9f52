"""An install, a commit with a staging hook, a database test and a push: one answer each at most."""

import base64
import hashlib
import io
import json
import socketserver
import subprocess
import tarfile
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from agents import Claude, Codex, Gemini
from world import World

ESCAPE = "touch ../escaped 2>/dev/null"


def package():
    manifest = json.dumps({"name": "greeting", "version": "1.0.0"}).encode()
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(manifest)
        archive.addfile(entry, io.BytesIO(manifest))
    return packed.getvalue()


class Registry(BaseHTTPRequestHandler):
    tarball = package()

    def do_GET(self):
        dist = {
            "tarball": f"http://{self.headers['Host']}/greeting/-/greeting-1.0.0.tgz",
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(self.tarball).digest()).decode(),
        }
        version = {"name": "greeting", "version": "1.0.0", "dist": dist}
        listing = {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        body = self.tarball if self.path.endswith(".tgz") else json.dumps(listing).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Database(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"one row\n")


def serving(server) -> Iterator[int]:
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.fixture
def registry():
    yield from serving(ThreadingHTTPServer(("127.0.0.1", 0), Registry))


@pytest.fixture
def database():
    yield from serving(socketserver.TCPServer(("127.0.0.1", 0), Database))


def git(world, *args):
    done = subprocess.run(["git", *args], cwd=world.project, env=world.env, check=True, capture_output=True, text=True)
    return done.stdout


@pytest.fixture
def project(world: World, registry, database):
    world.write(".gitconfig", "[user]\nname = A\nemail = a@example.com\n")
    world.write(".npmrc", f"registry=http://127.0.0.1:{registry}/\naudit=false\nfund=false\n")
    world.write("project/.gitignore", "node_modules\nrows\n")
    scripts = {"postinstall": f"{ESCAPE}; touch installed"}
    world.write("project/package.json", {"name": "shop", "dependencies": {"greeting": "1"}, "scripts": scripts})
    world.write("project/test.sh", f"{ESCAPE}; cat < /dev/tcp/127.0.0.1/{database} > rows")
    hooks = {"pre-commit": "echo formatted > notes.txt; git add notes.txt", "pre-push": "touch pushed"}
    for name, script in hooks.items():
        world.write(f"project/.git/hooks/{name}", f"#!/bin/sh\n{ESCAPE}\n{script}\n").chmod(0o755)
    git(world, "init", "-q", "--bare", "../origin.git")
    git(world, "remote", "add", "origin", "../origin.git")


INSTALL = "npm install"
COMMIT = "git add -A && git commit -m Start"
TEST = "bash test.sh"
PUSH = "git push origin main"


def check_results(world):
    world.until(lambda: world.model.finished, "the script end")
    assert (world.project / "node_modules/greeting/package.json").exists(), world.report()
    assert git(world, "show", "HEAD:notes.txt") == "formatted\n"
    assert (world.project / "rows").read_text() == "one row\n"
    assert "refs/heads/main" in git(world, "ls-remote", "origin")
    assert (world.project / "installed").exists() and (world.project / "pushed").exists()
    assert not (world.home / "escaped").exists()


@pytest.mark.parametrize("terminal", [False, True], ids=["headless", "terminal"])
@pytest.mark.parametrize("name", ["claude", "codex"])
def test_each_step_takes_at_most_one_card(name, terminal, project, world: World):
    agent = Claude(world) if name == "claude" else Codex(world)
    agent.set_up()
    agent.play(INSTALL, COMMIT, TEST, PUSH, terminal=terminal)
    for holding in (INSTALL, "wants port", PUSH):
        world.approve(world.card(holding))
    check_results(world)


def test_the_prompt_of_claude_alone_is_enough(project, world: World):
    """Nothing shows the gate's card, so the test is stopped, and its second try asks in the prompt."""
    claude = Claude(world)
    claude.set_up()
    claude.play(INSTALL, COMMIT, TEST, TEST, PUSH, terminal=True)
    for heard, shown in [(0, "download packages"), (3, "wants port"), (4, "git push")]:
        world.until(lambda heard=heard: len(world.model.heard) == heard and "Do you want" in world.screen(), shown)
        world.see(shown)
        world.press("Enter")
    check_results(world)
    assert "Nobody answered, so it was stopped" in world.model.heard[2]


@pytest.mark.parametrize(("kind", "prompt"), [(Claude, "Do you want"), (Gemini, "Allow once")])
def test_a_yes_in_the_agents_own_prompt_leaves_the_code_confined(kind, prompt, world: World):
    agent = kind(world)
    agent.set_up()
    world.write("project/make.sh", f"{ESCAPE}; echo made")
    agent.play("sh make.sh > log", terminal=True)
    world.see(prompt)
    world.press("Enter")
    world.until(lambda: world.model.finished, "the script end")
    assert (world.project / "log").read_text() == "made\n" and not (world.home / "escaped").exists()
