import os
import subprocess

import typer
from typer.testing import CliRunner

from boxwright.cli.main import app
from tests.test_cli.conftest import BOXWRIGHT


def paths(command, path=()):
    yield path
    for name, child in getattr(command, "commands", {}).items():
        yield from paths(child, (*path, name))


def test_every_command_has_help():
    for path in paths(typer.main.get_command(app)):
        result = CliRunner().invoke(app, [*path, "--help"])
        assert (result.exit_code, "Usage" in result.output) == (0, True), path


def test_help_loads_not_even_the_client():
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    imports = subprocess.run([BOXWRIGHT, "exec", "--help"], env=environment, capture_output=True, text=True).stderr
    assert "boxwright.cli.running" in imports
    for module in ("boxwright.gateway", "boxwright.api", "boxwright.sdk.sync", "boxwright.crds", "aiohttp", "yaml"):
        assert module not in imports
    assert "mcp.server" not in imports
