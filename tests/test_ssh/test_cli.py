import os
import subprocess

import pytest

from tests.test_cli.conftest import Cli
from tests.test_ssh.openssh import TIMEOUT, echoes, parting_words

ISOLATED = "-F", "none", "-o", "IdentityAgent=none", "-o", "IdentityFile=none", "-o", "BatchMode=yes"


@pytest.fixture
def cli_with(cluster, tmp_path, status):
    state = tmp_path / "100% of the state"
    common = {"PATH": os.environ["PATH"], "XDG_STATE_HOME": str(state), "BOXWRIGHT_URL": cluster.url}
    return lambda api_key: Cli({**common, "BOXWRIGHT_API_KEY": api_key})


@pytest.fixture
def cli(cli_with, api_key):
    return cli_with(api_key)


def only(verb, resource):
    return [{"apiGroups": ["boxwright.dev"], "verbs": [verb], "resources": [resource]}]


def test_the_right_to_exec_is_enough_for_as_long_as_it_lasts(cluster, space, cli_with):
    account = cluster.new_account(space, only("create", "boxes/exec"))
    cli = cli_with(cluster.new_api_key(space, account))
    result = cli("ssh", "ssh.box", *ISOLATED, "--", "sh", "-c", 'id -un; echo "$0"; exit 3', "$a b", code=3)
    assert (result.stdout, result.stderr) == (b"root\n$a b\n", b"")
    with cli.start("ssh", "ssh.box", *ISOLATED, "-l", "app", "--", "cat") as session:
        assert echoes(session)
        cluster.kubectl("delete", "-n", space, "rolebinding", account)
        assert parting_words(session)


def test_a_viewer_needs_an_accounts_key(cluster, space, cli_with, key):
    cli = cli_with(cluster.new_api_key(space, cluster.new_account(space, only("get", "boxes"))))
    assert "Permission denied" in cli.complaint("ssh", "ssh.box", *ISOLATED, "--", "true", code=255)
    assert cli.text("ssh", "ssh.box", *ISOLATED, "-l", "alice", "-i", key.path, "--", "id -un") == "app\n"


def test_a_box_shows_its_own_host_key_and_a_wrong_one_is_noticed(cli, new_key, key, space, tmp_path):
    def sftp():
        command = ["sftp", *ISOLATED[2:], "-F", config, "-b", "-", f"ssh.box.{space}"]
        return subprocess.run(
            command, input="pwd", text=True, capture_output=True, env=cli.environment, timeout=TIMEOUT
        )

    (config := tmp_path / "config").write_text(cli.text("ssh-config", "ssh.box"))
    own = new_key()
    options = "--host-key", own.path, "--login", "bob", "--authorized-key", f"{key.path}.pub"
    assert own.fingerprint in cli.text("ssh-access", "configure", "ssh.box", *options)
    assert "Host key verification failed" in sftp().stderr
    config.write_text(cli.text("ssh-config", "ssh.box"))
    assert "Remote working directory: /root" in sftp().stdout


def test_a_secret_must_opt_in_to_being_a_host_key(cluster, space, box, new_key):
    own = new_key()
    cluster.kubectl("create", "-n", space, "secret", "generic", "host", f"--from-file=ssh-privatekey={own.path}")
    refused = box.ssh.configure(host_key_secret="host")
    assert (refused.host_public_key, "has not opted in" in refused.problems[0]) == ("", True)
    cluster.kubectl(*refused.problems[0].partition("run: kubectl ")[2].split())
    assert box.ssh.status().host_key_fingerprint == own.fingerprint
    assert cluster.kubectl("get", "secrets", "-n", space, "-o", "name").stdout == "secret/host\n"  # No replaced key.


def test_a_refusal_says_why(cli):
    assert cli.json("ssh-access", "disable", "ssh.box")["enabled"] is False
    assert "SSH is disabled for the box" in cli.complaint("ssh", "ssh.box", *ISOLATED, "--", "true", code=255)
