"""skopeo against real registries."""

import base64
import json
import socket

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from boxwright.crds.image_source import Endpoint, ImageSource
from boxwright.registry import skopeo
from boxwright.registry.errors import Reason, RegistryError
from boxwright.registry.lookup import Found, look_up
from tests.support.images import Image, file, write_layout
from tests.support.registry import PASSWORD, USERNAME, run_registry


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    platforms = [Image([[file("a")]], architecture=name) for name in ("amd64", "arm64")]
    attestation = Image(architecture="unknown", os="unknown")
    return write_layout(tmp_path_factory.mktemp("layout"), *platforms, attestation)


@pytest.fixture(scope="module")
def registry(tmp_path_factory, layout):
    with run_registry(tmp_path_factory.mktemp("registry"), auth=True, tls=True) as running:
        running.push(layout, "app:1")
        yield running


@pytest.fixture
def endpoint(registry):
    return Endpoint(host=registry.host, path="app", ca=registry.ca, username=USERNAME, password=PASSWORD)


@pytest.fixture
def unused_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved


def host_of(listener):
    return "{}:{}".format(*listener.getsockname())


async def failure(*endpoints, version="1"):
    with pytest.raises(RegistryError) as caught:
        await look_up(ImageSource(endpoints=endpoints), version)
    return caught.value


async def test_an_index_by_tag_by_digest_and_from_a_layout(endpoint, layout):
    expected = Found(layout.digest, {name: layout.manifests[name] for name in ("amd64", "arm64")})
    for source, tag in ((ImageSource(endpoints=[endpoint]), "1"), (ImageSource(layout=layout.folder), "latest")):
        assert await look_up(source, tag) == await look_up(source, layout.digest) == expected
        with pytest.raises(RegistryError) as caught:
            await look_up(source, "other")
        assert caught.value.reason is Reason.NOT_FOUND


@pytest.mark.parametrize("docker", [False, True])
async def test_a_lone_manifest_tells_its_architecture(registry, endpoint, tmp_path, docker):
    layout = write_layout(tmp_path, Image([[file("a")]], architecture="s390x"), docker=docker)
    registry.push(layout, "app:lone")
    assert await look_up(ImageSource(endpoints=[endpoint]), "lone") == Found(layout.digest, {"s390x": layout.digest})


async def test_an_image_for_another_system(registry, endpoint, tmp_path):
    registry.push(write_layout(tmp_path, Image([[file("a")]], os="windows", architecture="amd64")), "app:windows")
    error = await failure(endpoint, version="windows")
    assert (error.reason, "windows/amd64" in error.message) == (Reason.WRONG_ARCHITECTURE, True)


@pytest.mark.parametrize(
    ("change", "reason", "hint"),
    [
        ({"password": "wrong"}, Reason.UNAUTHORIZED, "check the user name and password"),
        ({"username": None}, Reason.UNAUTHORIZED, "needs a RegistryLogin"),
        ({"ca": None}, Reason.BAD_CERTIFICATE, "unknown authority"),
        ({"path": "missing"}, Reason.NOT_FOUND, "no such image"),
        ({"path": "not/found/toomanyrequests"}, Reason.NOT_FOUND, "no such image"),
    ],
)
async def test_each_failure_names_its_cause(endpoint, change, reason, hint):
    error = await failure(endpoint.replace(**change), version="denied")
    assert error.reason is reason
    assert hint in error.message


async def test_plain_http_has_to_be_asked_for(tmp_path, layout):
    with run_registry(tmp_path) as plain:
        plain.push(layout, "app:1")
        endpoint = Endpoint(host=plain.host, path="app")
        assert "transport: http" in (await failure(endpoint)).message
        assert await look_up(ImageSource(endpoints=[endpoint.replace(transport="http")]), "1")


async def test_a_dead_mirror_is_skipped_and_a_dead_registry_is_named(endpoint, unused_port, layout):
    dead = Endpoint(host=host_of(unused_port), path="app")
    assert (await look_up(ImageSource(endpoints=[dead, endpoint]), "1")).digest == layout.digest
    error = await failure(endpoint.replace(path="missing"), dead)
    assert error.reason is Reason.UNREACHABLE
    assert "connection refused" in error.message
    assert f"mirror {endpoint.host}: there is no such image" in error.message


async def test_a_silent_registry_meets_the_deadline(unused_port, monkeypatch):
    monkeypatch.setattr(skopeo, "LOOKUP_SECONDS", 0.2)
    unused_port.listen()
    assert "did not answer within" in (await failure(Endpoint(host=host_of(unused_port), path="app"))).message


async def test_the_hosts_own_logins_and_settings_are_ignored(endpoint, tmp_path, monkeypatch):
    auths = json.dumps(
        {"auths": {endpoint.host: {"auth": base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()}}}
    )
    for name in (".docker/config.json", "containers/auth.json"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(auths)
    (tmp_path / ".config/containers").mkdir(parents=True)
    (tmp_path / ".config/containers/registries.conf").write_text("not TOML")
    for name in ("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(tmp_path / "containers/auth.json"))
    assert (await failure(endpoint.replace(username=None))).reason is Reason.UNAUTHORIZED


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        (200, Reason.INVALID_IMAGE),
        (403, Reason.UNAUTHORIZED),
        (404, Reason.NOT_FOUND),
        (418, Reason.PULL_FAILED),
        (503, Reason.UNREACHABLE),
    ],
)
async def test_what_a_server_says_never_reaches_the_user(status, reason):
    async def answer(request):
        return web.Response(status=200 if request.path == "/v2/" else status, text="an internal page, hunter2")

    async with RawTestServer(answer, host="127.0.0.1") as server:
        error = await failure(Endpoint(host=f"127.0.0.1:{server.port}", path="app", transport="http"))
    assert error.reason is reason
    assert "hunter2" not in error.message


@pytest.mark.parametrize("refusal", [401, 403])
async def test_a_registry_that_hands_out_tokens(layout, refusal):
    async def answer(request):
        given = request.headers.get("Authorization")
        if request.path == "/token":
            is_known = given == "Basic " + base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
            return web.json_response({"token": "pass"}) if is_known else web.Response(status=refusal)
        if given != "Bearer pass":
            return web.Response(status=401, headers={"WWW-Authenticate": f'Bearer realm="http://{request.host}/token"'})
        return web.Response(body=layout.blob(layout.digest).read_bytes())

    async with RawTestServer(answer, host="127.0.0.1") as server:
        anonymous = Endpoint(host=f"127.0.0.1:{server.port}", path="app", transport="http")
        known = anonymous.replace(username=USERNAME, password=PASSWORD)
        assert (await look_up(ImageSource(endpoints=[known]), "1")).digest == layout.digest
        await skopeo.check_login(known)
        for refused in (anonymous, known.replace(password="wrong")):
            assert (await failure(refused)).reason is Reason.UNAUTHORIZED
        assert "another digest" in (await failure(known, version="sha256:" + "0" * 64)).message


async def test_checking_a_login(endpoint, unused_port):
    await skopeo.check_login(endpoint.replace(path="missing"))
    await skopeo.check_login(endpoint.replace(username=None))
    for change, reason in (
        ({"password": "wrong"}, Reason.UNAUTHORIZED),
        ({"ca": None}, Reason.BAD_CERTIFICATE),
        ({"host": host_of(unused_port)}, Reason.UNREACHABLE),
    ):
        with pytest.raises(RegistryError) as caught:
            await skopeo.check_login(endpoint.replace(**change))
        assert caught.value.reason is reason
