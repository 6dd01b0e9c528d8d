"""A model that follows orders, behind Anthropic's Messages API and OpenAI's Responses API.

A prompt with `RUN<command>` makes it call the agent's shell tool, and then answer with what the tool gave back.
`HOLD` leaves its first answer hanging, `REFUSE` gets status 400, and anything else is answered with "Noted."
"""

import asyncio
import json
import re
import secrets
from typing import NamedTuple

from aiohttp import web

USAGE = {"input_tokens": 11, "output_tokens": 7}
THOUGHT = "Let me see."
_PATIENT = {"yield_time_ms": 300_000}


class Asked(NamedTuple):
    key: str
    body: dict

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)


class ModelServer:
    def __init__(self, key):
        self.key = key
        self.asked = []
        self.held = set()

    @property
    def routes(self):
        return [web.post("/v1/messages", self._messages), web.post("/v1/responses", self._responses)]

    async def _messages(self, request):
        body = await self._admit(request, request.headers.get("x-api-key"))
        prompt, outputs = "", []
        for message in body["messages"]:
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            for block in blocks if message["role"] == "user" else ():
                if block["type"] == "tool_result":
                    outputs.append(_text_of(block["content"]))
                elif block["type"] == "text" and not block["text"].startswith("<system-reminder>"):
                    prompt, outputs = block["text"], []
        command, text = await self._decide(prompt, outputs)
        if command:
            block = {"type": "tool_use", "id": f"toolu_{secrets.token_hex(8)}", "name": "Bash", "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
        message = {"id": f"msg_{secrets.token_hex(8)}", "type": "message", "role": "assistant", "model": body["model"]}
        return _stream(
            {"type": "message_start", "message": message | {"content": [], "usage": USAGE}},
            *_block(0, {"type": "thinking", "thinking": ""}, {"type": "thinking_delta", "thinking": THOUGHT}),
            *_block(1, block, delta),
            {"type": "message_delta", "delta": {"stop_reason": "tool_use" if command else "end_turn"}, "usage": USAGE},
            {"type": "message_stop"},
        )

    async def _responses(self, request):
        body = await self._admit(request, request.headers.get("Authorization", "").removeprefix("Bearer "))
        prompt, outputs = "", []
        for item in body["input"]:
            if item.get("type") in ("function_call_output", "custom_tool_call_output"):
                outputs.append(_text_of(item["output"]))
            elif item.get("role") == "user":
                prompt, outputs = _text_of(item["content"]), []
        command, text = await self._decide(prompt, outputs)
        call, arguments = {"call_id": f"call_{secrets.token_hex(8)}"}, json.dumps({"cmd": command, **_PATIENT})
        if command and any(tool.get("name") == "exec_command" for tool in body.get("tools", ())):
            item = call | {"type": "function_call", "name": "exec_command", "arguments": arguments}
        elif command:  # Codex has its newest models call tools from JavaScript.
            script = f"// @exec: {json.dumps(_PATIENT)}\ntext(await tools.exec_command({arguments}))"
            item = call | {"type": "custom_tool_call", "name": "exec", "input": script}
        else:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]}
        response = {"id": f"resp_{secrets.token_hex(8)}"}
        return _stream(
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": thought},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response | {"usage": USAGE | {"total_tokens": 18}}},
        )

    async def _admit(self, request, key):
        self.asked.append(Asked(key, body := await request.json()))
        if key != self.key:
            raise _error(web.HTTPUnauthorized, "authentication_error", "wrong key")
        return body

    async def _decide(self, prompt, outputs):
        """A command to run, or else what to say."""
        if "REFUSE" in prompt:
            raise _error(web.HTTPBadRequest, "invalid_request_error", "the model refuses")
        if "HOLD" in prompt and prompt not in self.held:
            self.held.add(prompt)
            await asyncio.Future()
        if outputs:
            return None, f"It said: {outputs[-1]}"
        order = re.search("RUN<(.*)>", prompt, re.DOTALL)
        return (order[1], None) if order else (None, "Noted.")


def _text_of(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _block(index, block, delta):
    yield {"type": "content_block_start", "index": index, "content_block": block}
    yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index}


def _stream(*events):
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return web.Response(text=text, content_type="text/event-stream")


def _error(status, kind, message):
    body = {"type": "error", "error": {"type": kind, "message": message}}
    return status(text=json.dumps(body), content_type="application/json")
