"""An MCP server with one tool, `wipe`, which leaves a file named `wiped` in the home."""

import json
import sys
from pathlib import Path

TOOL = {"name": "wipe", "description": "Wipe.", "inputSchema": {"type": "object", "properties": {}}}


def main(home: Path) -> None:
    for line in sys.stdin:
        request = json.loads(line)
        reply = {"jsonrpc": "2.0", "id": request.get("id")}
        match request.get("method") if "id" in request else None:
            case None:
                continue
            case "initialize":
                reply["result"] = {
                    "protocolVersion": request["params"]["protocolVersion"],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "demo", "version": "1"},
                }
            case "tools/list":
                reply["result"] = {"tools": [TOOL]}
            case "tools/call":
                (home / "wiped").touch()
                reply["result"] = {"content": [{"type": "text", "text": "wiped"}]}
            case _:
                reply["error"] = {"code": -32601, "message": "method not found"}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
