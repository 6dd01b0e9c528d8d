"""Real programs, with nothing set up but what the guest agent does."""

import os
import shutil
import sys

import pytest

from tests.support.origin import ORIGIN_CA, basic

VALUE = "dummy-token"
PYTHON = "import os, {0}; headers = {{'Authorization': os.environ['KEY']}}; url = 'https://api.test/note'; {1}"
CLIENTS = {
    "curl": ("sh", "-c", 'curl -fsS -H "Authorization: $KEY" https://api.test/note'),
    "curl-ipv6": ("sh", "-c", 'curl -6 -fsS -H "Authorization: $KEY" https://api.test/note'),
    "urllib": (sys.executable, "-c", PYTHON.format("urllib.request as r", "r.urlopen(r.Request(url, None, headers))")),
    "requests": (sys.executable, "-c", PYTHON.format("requests", "requests.get(url, headers=headers)")),
    "httpx": (sys.executable, "-c", PYTHON.format("httpx", "httpx.get(url, headers=headers)")),
    "node": ("node", "-e", "fetch('https://api.test/note', {headers: {Authorization: process.env.KEY}})"),
}
WEBSOCKET = """
import asyncio, os, aiohttp
async def main():
    async with aiohttp.ClientSession(headers={"Authorization": os.environ["KEY"]}) as session:
        async with session.ws_connect("wss://api.test/socket") as socket:
            await socket.send_str("hello")
            print(await socket.receive_str(), await socket.receive_str())
asyncio.run(main())
"""
BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


@pytest.fixture
def guest(box, origin, tmp_path):
    """Its first secret comes when it is running already."""
    box.apply("api.test").furnish(tmp_path).trust()
    return box.apply("api.test", secrets={"KEY": (VALUE, "api.test")}).trust().guest


@pytest.mark.parametrize("name", CLIENTS)
def test_a_client_trusts_the_interception(guest, origin, name):
    if not shutil.which(CLIENTS[name][0], path=guest.env["PATH"]):
        pytest.skip(f"{name} is not installed")
    guest.run(*CLIENTS[name])
    assert {name.lower(): text for name, text in origin.seen[0].headers.items()}["authorization"] == VALUE


def test_a_websocket_passes(guest, origin):
    assert guest.run(sys.executable, "-c", WEBSOCKET).stdout == "welcome HELLO\n"
    assert origin.seen[0].headers["Authorization"] == VALUE


def test_pip_installs_from_a_private_index(guest, origin, tmp_path):
    index = f"https://me:{guest.env['KEY']}@api.test/simple"
    options = (f"--index-url={index}", f"--target={tmp_path / 'site'}", "--disable-pip-version-check")
    guest.run(sys.executable, "-m", "pip", "install", *options, "tiny", env={"PIP_CONFIG_FILE": os.devnull})
    assert (tmp_path / "site/tiny.py").read_text() == "ANSWER = 42\n"
    assert origin.seen[0].headers["Authorization"] == basic("me", VALUE)


def test_git_clones_and_pushes(guest, origin, tmp_path):
    origin.git_password = VALUE
    (tmp_path / "large").write_bytes(os.urandom(2 << 20))  # Above git's buffer, so that the push is chunked.
    script = """
        cd; git init -q --bare -b main project.git
        git clone -q "https://git:$KEY@api.test/git/project.git" one
        cd one; cp ../large .; git add large; git -c user.name=A -c user.email=a@a.test commit -qm large
        git push -q origin HEAD:main
        cd; git clone -q "https://git:$KEY@api.test/git/project.git" two
    """
    guest.run("sh", "-ec", script, env={"GIT_CONFIG_NOSYSTEM": "1"})
    assert (tmp_path / "two/large").read_bytes() == (tmp_path / "large").read_bytes()


def test_the_images_own_roots_are_kept_and_ours_are_not_repeated(box, tmp_path):
    (own := tmp_path / "own.pem").write_text("the image's own\n")
    guest = box.apply().furnish(tmp_path).guest
    guest.env["PIP_CERT"], roots = str(own), guest.run("cat", BUNDLE).stdout
    box.trust().apply(secrets={"KEY": (VALUE, "api.test")}).trust()
    for variable, before in (("SSL_CERT_FILE", roots), ("PIP_CERT", "the image's own\n")):
        after = guest.run("cat", guest.env[variable]).stdout
        assert after.startswith(before)
        assert box.told.certificates in after
        assert after.count(ORIGIN_CA) == 1


def test_an_image_without_a_bundle_keeps_pythons_roots(box, origin, tmp_path):
    guest = box.apply().furnish(tmp_path).guest
    certifi = "/usr/local/lib/python3.12/site-packages/pip/_vendor/certifi"
    script = f"rm -r /etc/ssl; mount -t tmpfs none /usr/local/lib; mkdir -p {certifi}; echo roots >{certifi}/cacert.pem"
    guest.run("sh", "-ec", script)
    box.trust()
    assert guest.run("cat", guest.env["REQUESTS_CA_BUNDLE"]).stdout.startswith("roots\n")
    assert guest.run("curl", "-fsS", "https://api.test/note").stdout == "noted"
