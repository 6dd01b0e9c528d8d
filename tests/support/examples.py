"""Runs the programs of examples/ as their readers would."""

import os
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, cluster, *arguments, cwd=None, **variables):
    """Returns what it printed. It gets the key for the namespace `default`, unless `variables` has another."""
    environment = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "BOXWRIGHT_URL": cluster.url}
    environment |= {"BOXWRIGHT_API_KEY": cluster.api_key} | variables
    command = [sys.executable, EXAMPLES / name, *arguments]
    result = subprocess.run(command, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
