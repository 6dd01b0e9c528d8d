import json
import subprocess
import sys
from pathlib import Path

import pytest

from boxwright.sdk import Client
from tests.test_sdk.fixtures import folder, no_ambient_cluster, workspace  # noqa: F401

BOXWRIGHT = str(Path(sys.executable).with_name("boxwright"))


class Cli:
    """Runs the installed program, as a user with an API key does."""

    def __init__(self, environment):
        self.environment = environment

    def __call__(self, *arguments, code=0, input=b""):
        result = subprocess.run([BOXWRIGHT, *arguments], env=self.environment, input=input, capture_output=True)
        assert result.returncode == code, result.stderr.decode(errors="replace")
        assert b"Traceback" not in result.stderr
        return result

    def text(self, *arguments, **options):
        return self(*arguments, **options).stdout.decode()

    def complaint(self, *arguments, code=1):
        return self(*arguments, code=code).stderr.decode()

    def json(self, *arguments):
        return json.loads(self.text(*arguments, "-o", "json"))

    def start(self, *arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([BOXWRIGHT, *arguments], env=self.environment, **pipes)


@pytest.fixture
def cli(workspace, no_ambient_cluster):  # noqa: F811
    return Cli({**workspace.environment, "COLUMNS": "200"})


@pytest.fixture
def client(workspace):  # noqa: F811
    with Client(url=workspace.url, api_key=workspace.api_key) as client:
        yield client


@pytest.fixture
def box(client, workspace):  # noqa: F811
    return client.boxes.ref(workspace.box)
