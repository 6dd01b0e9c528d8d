import itertools

import asyncssh
import pytest

from boxwright.sdk import Client
from tests.test_ssh.openssh import Key, Login


@pytest.fixture(scope="package")
def space(cluster):
    logged = len(cluster.log("gateway"))
    with cluster.fresh_namespace() as name:
        yield name
    assert "Traceback" not in cluster.log("gateway")[logged:]


@pytest.fixture(scope="package")
def api_key(cluster, space):
    return cluster.new_api_key(space)


@pytest.fixture(scope="package")
def box(cluster, api_key):
    """Its image has no sshd, sftp-server or scp. Its name has a dot, as does the user name that must hold it."""
    with (
        Client(url=cluster.url, api_key=api_key) as client,
        client.boxes.create(name="ssh.box", network={"egress": {"mode": "None"}}) as box,
    ):
        box.exec(
            "! command -v scp && ! test -e /usr/lib/openssh && echo app:x:1234:1234::/home/app:/bin/bash >>/etc/passwd"
            " && printf 'app:x:1234:\\ncrew:x:2000:app\\n' >>/etc/group && install -d -o app -g app /home/app"
        ).check()
        yield box


@pytest.fixture(scope="package")
def new_key(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("keys"), itertools.count()
    return lambda *options: Key(folder / f"key{next(numbers)}", *options)


@pytest.fixture(scope="package")
def key(new_key):
    return new_key()


@pytest.fixture
def status(box, key):
    """Puts the box's accounts as most tests want them."""
    keys = [key.public]
    return box.ssh.configure(
        [{"login": "admin", "authorized_keys": keys}, {"login": "alice", "user": "app", "authorized_keys": keys}]
    )


@pytest.fixture
def login(status, space):
    return lambda name, key: Login(status, f"{name}+ssh.box.{space}", key)


@pytest.fixture
def admin(login, key):
    return login("admin", key)


@pytest.fixture
def alice(login, key):
    return login("alice", key)


@pytest.fixture
def connect_by_library(status, key):
    """For what OpenSSH's programs cannot be made to do."""
    host, port = status.listen_address.split(":")
    trusted = [asyncssh.import_public_key(status.gateway_public_key)], [], []
    options = {"config": None, "agent_path": None, "known_hosts": trusted, "client_keys": [key.path]}
    return lambda: asyncssh.connect(host, int(port), username=status.accounts[0].username, **options)
