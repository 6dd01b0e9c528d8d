"""Writes the package `sync` from the package `aio`. Run it in a checkout: python -m boxwright.sdk.generate

The blocking client is the asynchronous one with `async` and `await` left out. It is real source, so editors and type
checkers see its signatures, and a call needs neither an event loop nor a second thread.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

_COMMAND = "python -m boxwright.sdk.generate"
_SOURCE, _TARGET = Path(__file__).with_name("aio"), Path(__file__).with_name("sync")
_HEADER = f"""# Generated from aio/{{name}} by `{_COMMAND}`. Edit that file, not this one.
# ruff: noqa: C416, UP028
"""
_REWRITES = {
    r"\basync (def|for|with)\b": r"\1",
    r"\bawait ": "",
    r"\bAwaitable\[(\w+)\]": r"\1",
    r"\bAsync(?=[A-Z])": "",
    r"\b__a(enter|exit|iter|next)__\b": r"__\1__",
    r"\ba(close|closing|iter|next)\b": r"\1",
    r"\basynccontextmanager\b": "contextmanager",
    r"\bsdk\.aio\b": "sdk.sync",
    r"\btransport\.asynchronous\b": "transport.blocking",
}


def blocking_version(source: Path) -> str:
    text = source.read_text(encoding="utf-8")
    for pattern, replacement in _REWRITES.items():
        text = re.sub(pattern, replacement, text)
    text = _HEADER.format(name=source.name) + text
    for step in (["check", "--fix-only"], ["format"]):  # The fixes also drop what the header need not allow.
        command = [sys.executable, "-m", "ruff", *step, "--quiet", f"--stdin-filename={_TARGET / source.name}", "-"]
        text = subprocess.run(command, input=text, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    return text


def main() -> None:
    parser = argparse.ArgumentParser(prog=_COMMAND, description="Write the blocking client from the asynchronous one.")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file is out of date")
    check = parser.parse_args().check
    wanted = {_TARGET / source.name: blocking_version(source) for source in _SOURCE.glob("*.py")}
    present = {path: path.read_text(encoding="utf-8") for path in _TARGET.glob("*.py")}
    stale = sorted(path for path in wanted | present if wanted.get(path) != present.get(path))
    if check and stale:
        sys.exit(f"Out of date: {', '.join(f'sdk/sync/{path.name}' for path in stale)}. Run `{_COMMAND}`.")
    _TARGET.mkdir(exist_ok=True)
    for path in stale:
        if path in wanted:
            path.write_text(wanted[path], encoding="utf-8")
        else:
            path.unlink()
        print(f"Updated sdk/sync/{path.name}")


if __name__ == "__main__":
    main()
