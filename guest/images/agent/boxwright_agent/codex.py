"""OpenAI's Codex."""

import json
import os
from collections.abc import Iterator

from boxwright_agent.vendor import Fields, Vendor, text_of, tool_call, tool_result

_RESULT_FIELDS = "id", "type", "status", "aggregated_output", "exit_code", "result", "error"


class Codex(Vendor):
    program, package, key_variable = "codex", "@openai/codex", "OPENAI_API_KEY"
    home_variable, transcripts = "CODEX_HOME", "sessions/*/*/*/*{}.jsonl*"

    def __init__(self, settings: Fields, memory: Fields) -> None:
        super().__init__(settings, memory)
        self._calls: set[str] = set()
        self._answer = ""

    def arguments(self) -> list[str]:
        base_url = self.settings["base_url"] or os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
        # The built-in provider reads another variable, and spends seconds on WebSockets that a proxy may not have.
        options = {
            "model_provider": "box",
            "model_providers.box.name": "OpenAI",
            "model_providers.box.base_url": base_url,
            "model_providers.box.env_key": self.key_variable,
            "model": self.settings["model"],
            "developer_instructions": self.settings["instructions"],
        }
        return [
            "exec",
            "--json",
            "--skip-git-repo-check",
            "--dangerously-bypass-approvals-and-sandbox",  # The box is the sandbox.
            *(f"--config={name}={_toml(value)}" for name, value in options.items() if value),
            *(["resume", session] if (session := self.saved_session) else []),
            "-",
        ]

    def translate(self, line: Fields) -> Iterator[Fields]:
        match line:
            case {"type": "thread.started", "thread_id": session} if session != self.memory.get("session"):
                self.memory = {"session": session}
            case {"type": "error", "message": text} | {"item": {"type": "error", "message": text}}:
                yield {"kind": "notice", "text": text}
            case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                self._answer = text
                yield {"kind": "message", "text": text}
            case {"type": "item.completed", "item": {"type": "reasoning", "text": text}}:
                yield {"kind": "thinking", "text": text}
            case {"type": "item.started" | "item.completed", "item": item} if "text" not in item:
                yield from self._tool_events(item, is_done=line["type"] == "item.completed")
            case {"type": "turn.completed", "usage": usage}:
                totals = {name: usage[name] for name in ("input_tokens", "output_tokens")}  # Of all turns so far.
                tokens = {name: total - self.memory.get(name, 0) for name, total in totals.items()}
                self.memory |= totals
                self.outcome = {"status": "completed", "text": self._answer, **tokens}
            case {"type": "turn.failed"}:
                self.outcome = {"status": "failed", "text": line["error"]["message"]}

    def _tool_events(self, item: Fields, *, is_done: bool) -> Iterator[Fields]:
        if item["id"] not in self._calls:  # Quick tools report only their end.
            self._calls.add(item["id"])
            tool = "shell" if item["type"] == "command_execution" else item["type"]
            yield tool_call(item["id"], tool, {name: item[name] for name in item if name not in _RESULT_FIELDS})
        if is_done:
            text = item.get("aggregated_output") or text_of((item.get("result") or {}).get("content"))
            problem = (item.get("error") or {}).get("message", "")
            yield tool_result(item["id"], text or problem, failed=item.get("status") in ("failed", "declined"))


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")
