import random

import pytest

from boxwright.registry.errors import Reason, RegistryError
from boxwright.registry.logins import candidates
from boxwright.registry.references import Reference, parse_reference

DIGEST = "sha256:" + "ab" * 32


@pytest.mark.parametrize(
    ("text", "full"),
    [
        ("python", "docker.io/library/python:latest"),
        ("python:3.12-slim", "docker.io/library/python:3.12-slim"),
        ("team/app", "docker.io/team/app:latest"),
        ("index.docker.io/python", "docker.io/library/python:latest"),
        ("localhost/app", "localhost/app:latest"),
        ("localhost:5000", "docker.io/library/localhost:5000"),
        ("Registry.Example.COM:5000/a/b__c-d.e:V_1", "registry.example.com:5000/a/b__c-d.e:V_1"),
        (f"[::1]:5000/app@{DIGEST}", f"[::1]:5000/app@{DIGEST}"),
        (f"app:1@{DIGEST}", f"docker.io/library/app:1@{DIGEST}"),
    ],
)
def test_names_are_completed_as_docker_does(text, full):
    assert [str(each) for each in candidates(parse_reference(text), [])] == [full]


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("", "lower-case"),
        ("Python", "lower-case"),
        ("--help", "lower-case"),
        ("a.test/../b", "lower-case"),
        ("app\n", "lower-case"),
        ("app:", "a tag is"),
        ("app:-x", "a tag is"),
        ("app@sha256:abc", "64 lower-case hex"),
        ("https://a.test/app", "scheme"),
        ("a_b.test/app", "host name"),
        ("a" * 256, "longer than 255"),
        ("me:hunter2@a.test/app", "@ must be"),
    ],
)
def test_a_bad_reference_says_what_is_wrong(text, hint):
    with pytest.raises(RegistryError, match=hint) as caught:
        parse_reference(text)
    assert caught.value.reason is Reason.INVALID_REFERENCE
    assert "hunter2" not in caught.value.message


def random_reference(dice):
    def word():
        return dice.choice([".", "_", "__", "-", "---"]).join(dice.choices(["a", "0", "x9"], k=dice.randint(1, 3)))

    tag, digest = dice.choice([("v1.0", None), ("_", DIGEST), (None, DIGEST), ("5000", None)])
    host = dice.choice(["a.test", "a:5000", "localhost", "127.0.0.1:80", "[::1]:5000"])
    return Reference(host, "/".join(word() for _ in range(dice.randint(1, 4))), tag, digest)


def test_every_reference_survives_printing():
    dice = random.Random(1)
    for reference in (random_reference(dice) for _ in range(2000)):
        assert parse_reference(str(reference)) == reference


def test_damaged_text_is_refused_or_means_one_harmless_thing():
    dice = random.Random(2)
    accepted = 0
    for _ in range(5000):
        letters = list(str(random_reference(dice)))
        for _ in range(dice.randint(1, 3)):
            letters[dice.randrange(len(letters))] = dice.choice(["", *"/:@.-_ \n?#%Aa0\N{KELVIN SIGN}"])
        try:
            [full] = candidates(parse_reference("".join(letters)), [])
        except RegistryError:
            continue
        accepted += 1
        assert parse_reference(str(full)) == full
        assert str(full).isascii()
        assert not set(str(full)) & set(" \n?#%")
    assert accepted > 100
