"""A scripted model on loopback, in the four wire formats that the agents speak."""

import json
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

# A request belongs to the conversation whose prompt it holds. Any other is a side request.
PROMPT, SUB_PROMPT = "MAIN-TASK follow the script", "SUB-TASK follow the script"
INPUT_TOKENS, OUTPUT_TOKENS = 1000, 50


@dataclass(frozen=True)
class Call:
    """One turn of the model: a call of one tool."""

    tool: str
    input: Json | str
    namespace: str | None = None


def anthropic(n: int, call: Call | None, model: str) -> Iterator[Json]:
    usage = {
        "input_tokens": INPUT_TOKENS - 230,
        "cache_creation_input_tokens": 30,
        "cache_read_input_tokens": 200,
        "output_tokens": 1,
    }
    message = {"id": f"msg_{n}", "type": "message", "role": "assistant", "model": model}
    yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}
    blocks: list[tuple[Json, Json]] = [({"type": "text", "text": ""}, {"type": "text_delta", "text": "ok"})]
    if call:
        block = {"type": "tool_use", "id": f"toolu_{n}", "name": call.tool, "input": {}}
        blocks.append((block, {"type": "input_json_delta", "partial_json": json.dumps(call.input)}))
    for index, (start, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = {"stop_reason": "tool_use" if call else "end_turn"}
    yield {"type": "message_delta", "usage": {"output_tokens": OUTPUT_TOKENS}, "delta": reason}
    yield {"type": "message_stop"}


def responses(n: int, call: Call | None, _model: str) -> Iterator[Json]:
    yield {"type": "response.created", "response": {"id": f"resp_{n}"}}
    item: Json = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "ok"}]}
    if call:
        item = {"call_id": f"call_{n}", "name": call.tool, "namespace": call.namespace}
        if isinstance(call.input, str):
            item |= {"type": "custom_tool_call", "input": call.input}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(call.input)}
    yield {"type": "response.output_item.done", "item": item}
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": 200},
        "output_tokens": OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": 10},
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    yield {"type": "response.completed", "response": {"id": f"resp_{n}", "usage": usage}}


def gemini(_n: int, call: Call | None, model: str) -> Iterator[Json]:
    part = {"functionCall": {"name": call.tool, "args": call.input}} if call else {"text": "ok"}
    yield {
        "modelVersion": model,
        "candidates": [{"finishReason": "STOP", "content": {"role": "model", "parts": [part]}}],
        "usageMetadata": {
            "promptTokenCount": INPUT_TOKENS,
            "cachedContentTokenCount": 200,
            "candidatesTokenCount": OUTPUT_TOKENS - 10,
            "thoughtsTokenCount": 10,
            "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


def chat(n: int, call: Call | None, model: str) -> Iterator[Json]:
    head = {"id": f"chat_{n}", "object": "chat.completion.chunk", "created": 1, "model": model}
    delta: Json = {"role": "assistant", "content": "ok"}
    if call:
        function = {"name": call.tool, "arguments": json.dumps(call.input)}
        delta["tool_calls"] = [{"index": 0, "id": f"call_{n}", "type": "function", "function": function}]
    yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "prompt_tokens_details": {"cached_tokens": 200},
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}
    yield {**head, "choices": [end], "usage": usage}


FORMATS: dict[str, Callable[[int, Call | None, str], Iterator[Json]]] = {
    "/messages": anthropic,
    "/responses": responses,
    "enerateContent": gemini,
    "/completions": chat,
}


def since_last_turn(body: Json) -> str:
    """What the agent has added to the conversation since the model last spoke."""
    items: list[Json] = body.get("messages") or body.get("contents") or body.get("input") or []
    spoke = [
        index
        for index, item in enumerate(items)
        if item.get("role") in ("assistant", "model") or item.get("type") in ("function_call", "custom_tool_call")
    ]
    return json.dumps(items[spoke[-1] + 1 :] if spoke else [], ensure_ascii=False)


class Model(ThreadingHTTPServer):
    """Plays `scripts`, one call a turn, and keeps in `heard` what came back for each main call."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.scripts: dict[str, list[Call]] = {PROMPT: [], SUB_PROMPT: []}
        self.heard: list[str] = []
        self.turns = 0
        self.finished = False
        self._requests = 0
        self._awaiting = False
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next_turn(self, body: Json) -> tuple[int, Call | None]:
        raw = json.dumps(body)
        prompt = next((prompt for prompt in self.scripts if prompt in raw), None)
        offers_tools = body.get("tools") or '"additional_tools"' in raw
        wants_title = (body.get("text") or {}).get("format")
        with self._lock:
            self._requests += 1
            if not prompt or not offers_tools or wants_title:
                return self._requests, None
            self.turns += 1
            call = self.scripts[prompt].pop(0) if self.scripts[prompt] else None
            if prompt == PROMPT:
                if self._awaiting:
                    self.heard.append(since_last_turn(body))
                self._awaiting, self.finished = call is not None, call is None
            return self._requests, call


class Handler(BaseHTTPRequestHandler):
    server: Model

    def log_message(self, format: str, *args: object) -> None:
        """Keeps quiet."""

    def reply(self, text: str, kind: str = "application/json", status: int = 200) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        path = self.path.split("?")[0]
        if path.endswith(("count_tokens", ":countTokens")):
            return self.reply(json.dumps({"input_tokens": INPUT_TOKENS, "totalTokens": INPUT_TOKENS}))
        wire = next((wire for end, wire in FORMATS.items() if path.endswith(end)), None)
        if not wire:
            return self.reply("{}", status=404)
        model = body.get("model") or path.split("/")[-1].split(":")[0]
        events = list(wire(*self.server.next_turn(body), model))
        if path.endswith(":generateContent"):
            return self.reply(json.dumps(events[0]))
        stream = "".join(
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in events
        )
        return self.reply(stream + ("data: [DONE]\n\n" if wire is chat else ""), "text/event-stream")
