"""Anthropic's Claude Code."""

from collections.abc import Iterator
from pathlib import Path

from boxwright_agent.vendor import Fields, Vendor, text_of, tool_call, tool_result

_INPUT_TOKENS = "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"


class Claude(Vendor):
    program, package, key_variable = "claude", "@anthropic-ai/claude-code", "ANTHROPIC_API_KEY"
    home_variable, transcripts = "CLAUDE_CONFIG_DIR", "projects/*/{}.jsonl"

    def arguments(self) -> list[str]:
        options = {
            "output-format": "stream-json",
            "permission-mode": "bypassPermissions",
            "model": self.settings["model"],
            "append-system-prompt": self.settings["instructions"],
            "resume": self.saved_session,
            "settings": '{"cleanupPeriodDays": 36500}',  # Or it forgets a conversation that has rested for a month.
        }
        return ["--print", "--verbose", *(f"--{name}={value}" for name, value in options.items() if value)]

    def can_resume(self, transcript: Path) -> bool:
        """It begins the file with bookkeeping, and refuses one that has no whole message."""
        with transcript.open("rb") as lines:
            return any(b'"type":"user"' in line and line.endswith(b"\n") for line in lines)

    def environment(self) -> dict[str, str]:
        # Unless it knows of the sandbox, it will not run as root.
        return {"IS_SANDBOX": "1"} | ({"ANTHROPIC_BASE_URL": url} if (url := self.settings["base_url"]) else {})

    def input(self, prompt: str) -> str:
        return f"Task: {prompt}" if prompt.lstrip().startswith("/") else prompt  # Or it is a command, such as /clear.

    def translate(self, line: Fields) -> Iterator[Fields]:
        match line:
            case {"type": "system", "subtype": "init"}:
                self.memory["session"] = line["session_id"]
            case {"type": "system", "subtype": "api_retry"}:
                yield {"kind": "notice", "text": f"Asking the model again, after this error: {line.get('error')}"}
            case {"type": "system", "content": str(text)}:
                yield {"kind": "notice", "text": text}
            case {"type": "assistant", "error": str()}:
                yield {"kind": "notice", "text": text_of(line["message"]["content"])}
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    yield from _events_of(block, is_own=line["type"] == "assistant" and not line["parent_tool_use_id"])
            case {"type": "result"}:
                self.outcome = {
                    "status": "failed" if line["is_error"] else "completed",
                    "text": line.get("result") or "\n".join(line.get("errors", ())),
                    "input_tokens": sum(line["usage"].get(name, 0) for name in _INPUT_TOKENS),
                    "output_tokens": line["usage"]["output_tokens"],
                }


def _events_of(block: Fields, *, is_own: bool) -> Iterator[Fields]:
    """Text that is not the agent's own is a subagent's, or a skill's."""
    match block:
        case {"type": "text"} if is_own:
            yield {"kind": "message", "text": block["text"]}
        case {"type": "thinking"} if is_own and block["thinking"]:
            yield {"kind": "thinking", "text": block["thinking"]}
        case {"type": "tool_use"}:
            yield tool_call(block["id"], "shell" if block["name"] == "Bash" else block["name"], block["input"])
        case {"type": "tool_result"}:
            yield tool_result(block["tool_use_id"], text_of(block.get("content")), failed=bool(block.get("is_error")))
