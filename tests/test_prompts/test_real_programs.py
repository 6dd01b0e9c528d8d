"""Each command really asks, in a terminal, and its suggested form does the job without asking. All is in one folder."""

import http.server
import os
import select
import shutil
import sys
import threading

import pytest

from boxwright.api.prompts import recognise
from boxwright.guest.prompts import reads
from boxwright.sdk import suggest_non_interactive
from tests.support.clients import node_folder
from tests.test_guest.test_blocking import SLEEPERS, in_a_terminal, tree


@pytest.fixture
def shell(tmp_path):
    """Runs a script, and gives its prompt, or else its exit code."""
    environment = {
        "PATH": f"{os.path.dirname(sys.executable)}:{node_folder()}/bin:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "TERM": "xterm",
        "EDITOR": "read -r _ </dev/tty; :",
        "PAGER": "read -r _ </dev/tty",
        **{f"GIT_{role}_{field}": "a" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")},
    }

    def run(script, **variables):
        output = b""
        with in_a_terminal(["sh", "-c", script], cwd=tmp_path, env=environment | variables) as (process, name, ours):
            while True:
                waits = reads(name, SLEEPERS.awaited(tree(process.pid)))
                if select.select([ours], [], [], 0.05)[0]:
                    output += os.read(ours, 65536)
                elif waits:
                    return recognise(output.decode())
                elif process.poll() is not None:
                    print(output.decode())
                    return process.returncode

    return run


def compare(shell, command, *, code=0, **variables):
    """Returns the prompt that the command has as it is."""
    prompt = shell(command, **variables)
    assert not isinstance(prompt, int)
    assert shell(suggest_non_interactive(command).command, **variables) == code
    return prompt


@pytest.fixture
def server():
    """Asks git for a login, and tells docker that there was nothing to prune."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401 if ".git" in self.path else 200)
            self.send_header("WWW-Authenticate", 'Basic realm="test"')
            self.send_header("Api-Version", "1.44")
            self.end_headers()

        def do_POST(self):
            self.do_GET()
            self.wfile.write(b"{}")

        do_HEAD = do_GET  # noqa: N815

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as serving:
        threading.Thread(target=serving.serve_forever, args=(0.05,), daemon=True).start()
        yield f"127.0.0.1:{serving.server_port}"
        serving.shutdown()


@pytest.mark.parametrize("command", ["rm -ri a", "rm -f -Ir a", "rm --interactive -r a"])
def test_rm(shell, tmp_path, command):
    shell("mkdir a; touch a/b")
    assert compare(shell, command).suggested_answer == "y"
    assert not (tmp_path / "a").exists()


def test_git(shell, server):
    commit = "git add .; git commit -qm"
    shell(f"git init -qb main; echo 1 >a; {commit} 1; git checkout -qb side; echo 2 >b; {commit} 2")
    shell(f"git checkout -q main; echo 3 >b; {commit} 3; git checkout -qb other main~; echo 4 >c; {commit} 4")
    for command in ("git log", "git commit --amend", "git merge --abort; git merge side"):
        compare(shell, command)
    shell("git checkout -q side; git rebase main; git add b")
    compare(shell, "git rebase --continue")
    assert compare(shell, f"git clone http://{server}/a.git copy", code=128).text.startswith("Username")


def test_apt(shell, tmp_path):
    """It has a root of its own, and `true` for dpkg."""
    for folder in ("etc/apt/apt.conf.d", "var/lib/dpkg", "var/cache/apt/archives/partial", "var/log/apt"):
        (tmp_path / folder).mkdir(parents=True)
    status = tmp_path / "var/lib/dpkg/status"
    status.write_text("Package: sample\nStatus: install ok installed\nVersion: 1\nArchitecture: all\n")
    config = tmp_path / "apt.conf"
    config.write_text(
        f'Dir "{tmp_path}"; Dir::State::status "{status}"; Dir::Bin::dpkg "/bin/true"; Dpkg::Use-Pty "0";'
    )
    for command in ("apt-get remove sample", "apt purge sample"):
        assert compare(shell, command, APT_CONFIG=str(config)).suggested_answer == "y"


def test_pip(shell, tmp_path):
    record = tmp_path / "site/sample-1.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: sample\nVersion: 1\n")
    (record / "RECORD").write_text(f"{record.name}/METADATA,,\n{record.name}/RECORD,,\n")
    # Pip removes only from its own environment.
    shell("python -m venv --without-pip venv; mv site/* venv/lib/*/site-packages")
    command = "python -m pip --python venv/bin/python uninstall sample"
    assert compare(shell, command, PIP_NO_INDEX="1", PIP_DISABLE_PIP_VERSION_CHECK="1").suggested_answer == "y"
    assert not list(tmp_path.glob("venv/lib/*/site-packages/sample*"))


def test_npm(shell, tmp_path):
    offline = {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    assert compare(shell, "npm init", **offline).text.startswith("package name:")
    assert (tmp_path / "package.json").exists()


@pytest.mark.skipif(not shutil.which("docker"), reason="it needs Docker's client")
@pytest.mark.parametrize("kind", ["system", "container", "image", "volume", "network", "builder"])
def test_docker(shell, server, kind):
    variables = {"DOCKER_HOST": f"tcp://{server}", "DOCKER_BUILDKIT": "0"}
    assert compare(shell, f"docker {kind} prune", **variables).suggested_answer == "y"
