"""Runs a vendor's command line for one turn."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from boxwright_agent.claude import Claude
from boxwright_agent.codex import Codex
from boxwright_agent.errors import RefusedError
from boxwright_agent.store import Agent, Turn
from boxwright_agent.vendor import Fields, Vendor

_VENDORS: dict[str, type[Vendor]] = {vendor.program: vendor for vendor in (Claude, Codex)}
_COMPLAINT_BYTES = 2000


def choose_program() -> str:
    """The one whose key the box has."""
    ready = [name for name, vendor in _VENDORS.items() if os.environ.get(vendor.key_variable)]
    if len(ready) > 1:
        raise RefusedError("invalid_argument", f"the box has keys for {' and '.join(ready)}", "Name one as `program`.")
    if not ready:
        raise _no_key(" or ".join(vendor.key_variable for vendor in _VENDORS.values()))
    return ready[0]


def check(settings: Fields) -> None:
    """Refuse now what would make a turn fail."""
    if not (vendor := _VENDORS.get(settings["program"])):
        raise RefusedError("invalid_argument", f"the program is {' or '.join(_VENDORS)}, not {settings['program']!r}")
    if not shutil.which(vendor.program):
        remedy = f"Run `sudo npm install --global {vendor.package}` in the box, or build the preset with PRIVATE=1."
        raise RefusedError("unsupported", f"the box has no {vendor.program}", remedy)
    if not os.environ.get(vendor.key_variable):
        raise _no_key(vendor.key_variable)
    if not Path(settings["cwd"]).is_dir():
        raise RefusedError("file_not_found", f"{settings['cwd']} is no folder")


def run_turn(agent: Agent, turn: Turn, prompt: str) -> None:
    turn.record({"kind": "prompt", "text": prompt})
    vendor = _VENDORS[agent.settings["program"]](agent.settings, agent.memory)
    if turn.number > 1 and not vendor.saved_session:
        turn.record({"kind": "notice", "text": f"{vendor.program} has saved no earlier turn, so it begins anew"})
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as complaints:
        given.write(vendor.input(prompt).encode(errors="replace"))
        given.seek(0)
        with subprocess.Popen(
            [vendor.program, *vendor.arguments()],
            cwd=agent.settings["cwd"],
            env=os.environ | vendor.environment(),
            stdin=given,
            stdout=subprocess.PIPE,
            stderr=complaints,
        ) as process:
            # The program gets it too, and saves the conversation. Until here, it ends the turn before that has begun.
            signal.signal(signal.SIGINT, lambda *_: turn.cancelled.touch())
            for line in process.stdout or ():
                _take(line, vendor, agent, turn)
        complaints.seek(max(0, complaints.seek(0, os.SEEK_END) - _COMPLAINT_BYTES))
        complaint = complaints.read().decode(errors="replace").strip()
    outcome = vendor.outcome or {"status": "failed", "text": f"{_describe_exit(vendor, process)}: {complaint}"}
    turn.end(turn.cut_short() if turn.cancelled.exists() and outcome["status"] != "completed" else outcome)


def _take(line: bytes, vendor: Vendor, agent: Agent, turn: Turn) -> None:
    known = dict(vendor.memory)
    with suppress(ValueError, LookupError, TypeError, AttributeError):  # Losing one odd line beats losing the turn.
        for event in vendor.translate(json.loads(line)):
            turn.record(event)
    if vendor.memory != known:
        agent.memory = vendor.memory


def _describe_exit(vendor: Vendor, process: subprocess.Popen[bytes]) -> str:
    if process.returncode == -signal.SIGKILL:
        return f"{vendor.program} was killed, perhaps for lack of memory"
    return f"{vendor.program} exited with code {process.returncode} before the turn's end"


def _no_key(variable: str) -> RefusedError:
    return RefusedError("no_model_key", f"the box has no {variable}", "Add it to the box's `secrets`.")
