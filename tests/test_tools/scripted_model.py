"""A model's endpoint on loopback. It holds each request to the types of the vendor's own client."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pydantic import TypeAdapter


@contextmanager
def scripted_model(script):
    """Gives the variables that point every client here, and the list of requests.

    `script` gets the task and the texts of the results so far. It gives the last words, or a list of (tool, arguments).
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(request := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            try:
                status, answer = 200, _APIS[self.path](request, script)
            except Exception as error:
                status, answer = 400, {"error": {"message": repr(error)}}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        variables = {"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url}
        try:
            yield variables | {"OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "none"}, requests
        finally:
            server.shutdown()


def _chat(request, script):
    from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessageParam

    messages = request["messages"]
    _check(ChatCompletionFunctionToolParam, request["tools"])
    _check(ChatCompletionMessageParam, [each for each in messages if each["role"] != "assistant"])
    for place, message in enumerate(messages):
        ids = [call["id"] for call in message.get("tool_calls") or ()]
        assert [each.get("tool_call_id") for each in messages[place + 1 :][: len(ids)]] == ids
    step = script(messages[0]["content"], [each["content"] for each in messages if each["role"] == "tool"])
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": _as_text(arguments)}}
        for id, name, arguments in _calls(step, messages)
    ]
    message = {"role": "assistant", "content": None if calls else step, "tool_calls": calls or None}
    return {"choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}]}


def _responses(request, script):
    from openai.types.responses import FunctionToolParam
    from openai.types.responses.response_input_param import FunctionCallOutput

    items = request["input"]
    results = [each for each in items if each.get("type") == "function_call_output"]
    _check(FunctionToolParam, request["tools"])
    _check(FunctionCallOutput, results)
    assert [each["call_id"] for each in results] == [each["call_id"] for each in items if "arguments" in each]
    step = script(items[0]["content"], [each["output"][0].get("text") for each in results])
    calls = [
        {"type": "function_call", "call_id": id, "name": name, "arguments": _as_text(arguments)}
        for id, name, arguments in _calls(step, items)
    ]
    return {"output": calls or [{"type": "message", "content": [{"type": "output_text", "text": step}]}]}


def _messages(request, script):
    from anthropic.types import ToolParam, ToolResultBlockParam

    messages = request["messages"]
    asked, results = ([block for each in messages[start::2] for block in each["content"]] for start in (1, 2))
    _check(ToolParam, request["tools"])
    _check(ToolResultBlockParam, results)
    assert [each["tool_use_id"] for each in results] == [each["id"] for each in asked]
    step = script(messages[0]["content"], [each["content"][0].get("text") for each in results])
    calls = [{"type": "tool_use", "id": id, "name": name, "input": given} for id, name, given in _calls(step, messages)]
    return {"type": "message", "role": "assistant", "content": calls or [{"type": "text", "text": step}]}


def _calls(step, history):
    return [] if isinstance(step, str) else [(f"call_{len(history)}_{n}", *call) for n, call in enumerate(step)]


def _as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _check(kind, values):
    """An unknown key would be dropped, and so make a difference."""
    assert _unrolled(_adapter(kind).validate_python(values)) == values


@cache
def _adapter(kind):
    return TypeAdapter(list[kind])


def _unrolled(value):
    if isinstance(value, dict):
        return {key: _unrolled(each) for key, each in value.items()}
    return [*map(_unrolled, value)] if isinstance(value, list | Iterator) else value


_APIS = {"/v1/chat/completions": _chat, "/v1/responses": _responses, "/v1/messages": _messages}
