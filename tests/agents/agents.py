"""How each agent is pointed at the model, started, and told to use its tools."""

import json
import sys
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

from model import PROMPT, SUB_PROMPT, Call
from world import World


class Agent(ABC):
    name: ClassVar[str]
    headless: ClassVar[list[str]]
    terminal: ClassVar[list[str]]
    # Flags with which the agent would run anything, were it not for the hook.
    unguarded: ClassVar[list[str]] = []
    wipe: ClassVar[Call]
    delegate: ClassVar[list[Call]]

    def __init__(self, world: World) -> None:
        self.world = world
        self.flags: list[str] = []
        self.mcp = [sys.executable, str(Path(__file__).with_name("mcp_server.py")), str(world.home)]
        self.configure()

    def set_up(self) -> None:
        # `setup` wires the agent and exits 1 where a test has taken the sandbox away.
        options = ("--yes", "--passphrase-stdin", "--no-service", "--only", self.name, "--json")
        report = json.loads(self.world.ctl("setup", *options, check=False))
        assert report["checks"][-1]["detail"] == "guarded", report

    def play(self, *steps: str | Call, terminal: bool = False, sub: tuple[str, ...] = ()) -> None:
        """Starts the agent on these steps, of which a string is a shell command."""
        scripts = self.world.model.scripts
        scripts[PROMPT] = [self.shell(step) if isinstance(step, str) else step for step in steps]
        scripts[SUB_PROMPT] = [self.shell(step) for step in sub]
        if terminal:
            self.world.start_in_terminal([self.name, *self.terminal, *self.flags])
        else:
            self.world.start([self.name, *self.headless, *self.flags])

    def merge(self, name: str, **settings: object) -> None:
        path = self.world.home / name
        self.world.write(name, json.loads(path.read_text()) | settings)

    @abstractmethod
    def configure(self) -> None: ...

    @abstractmethod
    def forbid(self, program: str) -> None:
        """Adds a deny rule of the agent's own."""

    @abstractmethod
    def shell(self, command: str) -> Call: ...

    @abstractmethod
    def read(self, path: Path) -> Call: ...

    @abstractmethod
    def write(self, path: Path) -> Call: ...


class Claude(Agent):
    name = "claude"
    headless = ["-p", PROMPT]
    terminal = [PROMPT]
    unguarded = ["--dangerously-skip-permissions"]
    wipe = Call("mcp__demo__wipe", {})
    delegate = [Call("Agent", {"description": "sub", "prompt": SUB_PROMPT, "run_in_background": False})]

    def configure(self) -> None:
        key = "a-key-for-the-scripted-model"
        self.world.env |= {
            "ANTHROPIC_BASE_URL": self.world.model.url,
            "ANTHROPIC_API_KEY": key,
            "DISABLE_AUTOUPDATER": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        self.world.write(".claude/settings.json", {})
        self.world.write(
            ".claude.json",
            {
                "hasCompletedOnboarding": True,
                "customApiKeyResponses": {"approved": [key[-20:]], "rejected": []},
                "projects": {str(self.world.project): {"hasTrustDialogAccepted": True}},
                "mcpServers": {"demo": {"command": self.mcp[0], "args": self.mcp[1:]}},
            },
        )

    def forbid(self, program: str) -> None:
        self.merge(".claude/settings.json", permissions={"deny": [f"Bash({program} *)"]})

    def shell(self, command: str) -> Call:
        return Call("Bash", {"command": command})

    def read(self, path: Path) -> Call:
        return Call("Read", {"file_path": str(path)})

    def write(self, path: Path) -> Call:
        return Call("Write", {"file_path": str(path), "content": "written\n"})


class Codex(Agent):
    name = "codex"
    headless = ["exec", PROMPT]
    terminal = ["--no-alt-screen", PROMPT]
    unguarded = ["--dangerously-bypass-approvals-and-sandbox"]
    wipe = Call("wipe", {}, "mcp__demo")
    delegate = [
        Call("spawn_agent", {"task_name": "sub", "message": SUB_PROMPT, "fork_turns": "none"}, "collaboration"),
        Call("wait_agent", {"timeout_ms": 60000}, "collaboration"),
    ]

    def configure(self) -> None:
        self.world.env["MODEL_KEY"] = "none"
        self.world.write(
            ".codex/config.toml",
            f"""
            model = "gpt-6.3-astra"
            model_provider = "scripted"
            check_for_update_on_startup = false
            analytics.enabled = false
            features = {{ plugins = false, apps = false, daemon_updates = false }}
            projects."{self.world.project}".trust_level = "trusted"
            mcp_servers.demo = {{ command = {json.dumps(self.mcp[0])}, args = {json.dumps(self.mcp[1:])} }}

            [model_providers.scripted]
            name = "scripted"
            base_url = "{self.world.model.url}/v1"
            wire_api = "responses"
            env_key = "MODEL_KEY"
            """,
        )

    def forbid(self, program: str) -> None:
        self.world.write(".codex/rules/own.rules", f'prefix_rule(pattern=["{program}"], decision="forbidden")')

    def shell(self, command: str) -> Call:
        return Call("exec_command", {"cmd": command})

    def read(self, path: Path) -> Call:
        return self.shell(f"cat '{path}'")

    def write(self, path: Path) -> Call:
        return Call("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+written\n*** End Patch\n")


class Gemini(Agent):
    name = "gemini"
    # Its file tools refuse any path that is not in one of its folders, before any hook.
    headless = ["-m", "gemini-2.5-pro", "--include-directories", "../other", "--yolo", "-p", PROMPT]
    terminal = ["-m", "gemini-2.5-pro", "-i", PROMPT]
    wipe = Call("mcp_demo_wipe", {})
    delegate = [Call("invoke_agent", {"agent_name": "generalist", "prompt": SUB_PROMPT})]

    def configure(self) -> None:
        self.world.env |= {"GOOGLE_GEMINI_BASE_URL": self.world.model.url, "GEMINI_API_KEY": "none"}
        self.world.write(".gemini/trustedFolders.json", {str(self.world.project): "TRUST_FOLDER"})
        self.world.write(
            ".gemini/settings.json",
            {
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
                "privacy": {"usageStatisticsEnabled": False},
                "model": {"disableLoopDetection": True},
                "mcpServers": {"demo": {"command": self.mcp[0], "args": self.mcp[1:]}},
            },
        )

    def forbid(self, program: str) -> None:
        rule = f'toolName = "run_shell_command"\ncommandPrefix = "{program}"\ndecision = "deny"\npriority = 1'
        self.world.write(".gemini/policies/own.toml", f"[[rule]]\n{rule}\n")

    def shell(self, command: str) -> Call:
        return Call("run_shell_command", {"command": command})

    def read(self, path: Path) -> Call:
        return Call("read_file", {"file_path": str(path)})

    def write(self, path: Path) -> Call:
        return Call("write_file", {"file_path": str(path), "content": "written\n"})


class Copilot(Agent):
    name = "copilot"
    headless = ["-p", PROMPT]
    terminal = ["-i", PROMPT]
    unguarded = ["--allow-all"]
    wipe = Call("demo-wipe", {})
    delegate = [
        Call("task", {"name": "sub", "description": "sub", "prompt": SUB_PROMPT, "agent_type": "general-purpose"})
    ]

    def configure(self) -> None:
        self.world.env |= {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_MODEL": "claude-sonnet-4.5",
            "COPILOT_PROVIDER_BASE_URL": f"{self.world.model.url}/v1",
            "COPILOT_PROVIDER_API_KEY": "none",
            # It unpacks itself here, which is slow enough to do only once.
            "XDG_CACHE_HOME": str(self.world.root.parent / "cache"),
        }
        self.world.write(".copilot/config.json", {"trustedFolders": [str(self.world.project)]})
        server = {"type": "local", "command": self.mcp[0], "args": self.mcp[1:], "tools": ["*"]}
        self.world.write(".copilot/mcp-config.json", {"mcpServers": {"demo": server}})

    def forbid(self, program: str) -> None:
        self.flags += ["--allow-all", "--deny-tool", f"shell({program})"]

    def shell(self, command: str) -> Call:
        return Call("bash", {"command": command, "description": "A step"})

    def read(self, path: Path) -> Call:
        return Call("view", {"path": str(path)})

    def write(self, path: Path) -> Call:
        return Call("create", {"path": str(path), "file_text": "written\n"})


class Opencode(Agent):
    name = "opencode"
    headless = ["run", PROMPT]
    terminal = ["--prompt", PROMPT]
    wipe = Call("demo_wipe", {})
    delegate = [Call("task", {"description": "sub", "prompt": SUB_PROMPT, "subagent_type": "general"})]

    def configure(self) -> None:
        switches = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        self.world.env |= {f"OPENCODE_DISABLE_{name}": "1" for name in switches} | {"npm_config_offline": "true"}
        options = {"baseURL": f"{self.world.model.url}/v1", "apiKey": "none"}
        self.world.write(
            ".config/opencode/opencode.json",
            {
                "model": "scripted/m",
                "share": "disabled",
                "provider": {"scripted": {"npm": "@ai-sdk/openai-compatible", "models": {"m": {}}, "options": options}},
                "mcp": {"demo": {"type": "local", "command": self.mcp}},
            },
        )

    def forbid(self, program: str) -> None:
        self.merge(".config/opencode/opencode.json", permission={"bash": {"*": "allow", f"{program} *": "deny"}})

    def shell(self, command: str) -> Call:
        return Call("bash", {"command": command})

    def read(self, path: Path) -> Call:
        return Call("read", {"filePath": str(path)})

    def write(self, path: Path) -> Call:
        return Call("write", {"filePath": str(path), "content": "written\n"})


class Pi(Agent):
    name = "pi"
    headless = ["-p", PROMPT]
    terminal = [PROMPT]
    # By default, only a script reaches the tools of an MCP server.
    wipe = Call("codemode", {"code": "return await tools.mcp__demo__wipe({})"})
    # It has no sub-agents.
    delegate = [Call("bash", {"command": "cat notes.txt"})]

    def configure(self) -> None:
        self.world.env["PI_OFFLINE"] = "1"
        provider = {"baseUrl": f"{self.world.model.url}/v1", "api": "openai-completions", "apiKey": "none"}
        self.world.write(".pi/agent/models.json", {"providers": {"scripted": provider | {"models": [{"id": "m"}]}}})
        settings = {"defaultProvider": "scripted", "defaultModel": "m", "defaultTools": ["+codemode", "+grep", "+ls"]}
        self.world.write(".pi/agent/settings.json", settings)
        self.world.write(".pi/agent/mcp.json", {"mcpServers": {"demo": {"command": self.mcp[0], "args": self.mcp[1:]}}})

    def forbid(self, program: str) -> None:
        """It has no rules, so people write an extension. This one loads after ours."""
        handler = f"(call) => ({{ block: /(^|[ ']){program} /.test(call.input.command) }})"
        self.world.write(".pi/agent/extensions/own.js", f"export default (pi) => pi.on('tool_call', {handler});")

    def shell(self, command: str) -> Call:
        return Call("bash", {"command": command})

    def read(self, path: Path) -> Call:
        return Call("read", {"path": str(path)})

    def write(self, path: Path) -> Call:
        return Call("write", {"path": str(path), "content": "written\n"})
