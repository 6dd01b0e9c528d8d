"""The SDK as its users get it."""

import subprocess
import sys
from pathlib import Path

from boxwright.local.home import default_cache
from boxwright.local.programs import ensure_programs

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_blocking_client_is_up_to_date():
    run(sys.executable, "-m", "boxwright.sdk.generate", "--check")


def test_the_blocking_client_loads_no_asynchronous_library():
    loaded = run(sys.executable, "-c", "import sys; from boxwright.sdk import Client; print(*sys.modules)").split()
    assert not {"aiohttp", "httpx", "yaml", "rich"} & set(loaded)


def test_every_exported_name_is_there():
    assert run(sys.executable, "-c", "from boxwright.sdk import *; print(Client, AsyncClient)").count("Client") == 2


def test_a_wheel_without_extras_runs_the_example_and_a_command(cluster, workspace, tmp_path):
    uv, venv = [sys.executable, "-m", "uv", "--quiet", "--system-certs"], tmp_path / "venv"
    run(*uv, "build", "--wheel", "--out-dir", tmp_path, ROOT)
    run(*uv, "venv", "--python", sys.executable, venv)
    run(*uv, "pip", "install", "--python", venv, "--constraint", ROOT / "requirements.lock", *tmp_path.glob("*.whl"))
    installed = {path.name for path in venv.glob("lib/*/site-packages/*")}
    assert not {"httpx", "kubernetes", "kopf", "rattler"} & installed

    outside = {"cwd": tmp_path, "env": workspace.environment}
    assert run(venv / "bin/python", ROOT / "examples/quickstart.py", **outside) == "0 42\nprint(6 * 7)\n"
    with_its_command = {"cwd": tmp_path, "env": workspace.environment | {"PATH": str(venv / "bin")}}
    assert "\n42\n" in run(venv / "bin/python", ROOT / "examples/mcp_client.py", **with_its_command)
    outside["env"] = {"PATH": str(venv / "bin"), "KUBECONFIG": str(cluster.kubeconfig)}
    kubectl = ensure_programs(default_cache()) / "kubectl"
    assert run(kubectl, "box", "exec", "-n", workspace.namespace, workspace.box, "echo", "hi", **outside) == "hi\n"
