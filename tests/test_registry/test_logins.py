import base64
import json

import pytest

from boxwright.crds.core import Secret
from boxwright.crds.registry_login import RegistryLogin
from boxwright.registry.credentials import read_credentials
from boxwright.registry.errors import Reason, RegistryError
from boxwright.registry.logins import best_login, candidates, endpoints_of
from boxwright.registry.references import parse_reference


def login(name, host, prefix="", **spec):
    return RegistryLogin(metadata={"name": name}, spec={"host": host, "repositoryPrefix": prefix, **spec})


def secret(data, hosts=None):
    annotations = {"boxwright.dev/hosts": hosts} if hosts else {}
    encoded = {key: base64.b64encode(value.encode()) for key, value in data.items()}
    return Secret(metadata={"name": "s", "annotations": annotations}, data=encoded)


def docker_config(auths):
    return secret({".dockerconfigjson": json.dumps({"auths": auths})})


@pytest.mark.parametrize(
    ("repository", "expected"),
    [
        ("a.test/app", "whole"),
        ("a.test/team/app", "team"),
        ("a.test/teammate/app", "whole"),
        ("a.test/team/secret", "secret"),
        ("a.test:5000/team/app", None),
        ("a.test.evil.test/app", None),
        ("docker.io/library/python", "hub"),
    ],
)
def test_the_longest_prefix_of_whole_parts_wins(repository, expected):
    logins = [
        login("whole", "A.test"),
        login("secret", "a.test", "team/secret"),
        login("team", "a.test", "/team/"),
        login("hub", "index.docker.io"),
    ]
    match = best_login(logins, repository)
    assert (match and match.name) == expected


def test_short_names_go_to_searched_registries_only():
    logins = [login("2", "b.test", search=True), login("1", "a.test", "team", search=True), login("0", "c.test")]
    assert list(map(str, candidates(parse_reference("app:1"), logins))) == ["a.test/team/app:1", "b.test/app:1"]
    assert list(map(str, candidates(parse_reference("c.test/app:1"), logins))) == ["c.test/app:1"]


def test_mirrors_come_before_their_registry():
    mirrors = {"docker.io": ["http://m.test:5000/hub/", "n.test"], "other.test": ["https://unused.test"]}
    assert [(each.transport, each.repository) for each in endpoints_of("docker.io/library/app", mirrors)] == [
        ("http", "m.test:5000/hub/library/app"),
        ("https", "n.test/library/app"),
        ("https", "docker.io/library/app"),
    ]
    with pytest.raises(RegistryError, match="registryMirrors"):
        endpoints_of("a.test/app", {"a.test": ["https://dotless"]})


@pytest.mark.parametrize(
    "source",
    [
        secret({"username": "me\n", "password": "p:w\r\n"}, hosts="other.test, docker.io"),
        docker_config({"https://index.docker.io/v1/": {"auth": base64.b64encode(b"me:p:w").decode()}}),
        docker_config({"docker.io": {"auth": "eDp5"}, "docker.io/team": {"username": "me", "password": "p:w"}}),
    ],
)
def test_secrets_as_people_make_them(source):
    assert read_credentials(source, "docker.io/team/app") == ("me", "p:w")


@pytest.mark.parametrize(
    ("source", "reason", "hint"),
    [
        (secret({"username": "me", "password": "hunter2"}), Reason.SECRET_REFUSED, 'boxwright.dev/hosts: "a.test"'),
        (secret({"username": "me", "password": "hunter2"}, "b.test"), Reason.SECRET_REFUSED, '"b.test,a.test"'),
        (docker_config({"a.test:1": {"password": "hunter2"}}), Reason.SECRET_REFUSED, "no entry for a.test"),
        (secret({"token": "hunter2"}, "a.test"), Reason.SECRET_INVALID, "username and password"),
        (secret({".dockerconfigjson": "hunter2"}), Reason.SECRET_INVALID, "malformed"),
        (docker_config({"a.test": {"auth": "hunter2"}}), Reason.SECRET_INVALID, "malformed"),
        (docker_config({"a.test": {}}), Reason.SECRET_INVALID, "empty"),
    ],
)
def test_a_refusal_says_what_to_add_and_hides_the_password(source, reason, hint):
    with pytest.raises(RegistryError, match=hint) as caught:
        read_credentials(source, "a.test/app")
    assert caught.value.reason is reason
    assert "hunter2" not in caught.value.message
