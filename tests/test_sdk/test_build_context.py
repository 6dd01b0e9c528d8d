import io
import os
import random
import tarfile

import pytest

from boxwright.sdk.build_context import BuildContext
from boxwright.sdk.dockerignore import DockerIgnore
from boxwright.sdk.errors import InvalidArgumentError


@pytest.mark.parametrize(
    ("rules", "excluded", "kept"),
    [
        ("*.md\n!README.md\n# a", "a.md", "README.md sub/a.md #"),
        ("/build/\n ./x/../y ", "build build/a/b y", "sub/build x"),
        ("**/*.key", "a.key a/b/c.key a.key/inside", "a.keys"),
        ("**.key", "a.key a/b.key", "key"),
        ("a/**\nb/**/c", "a/b a/b/c b/c b/x/y/c", "a b/x"),
        ("*/temp?\n[^a-c]x\n\\*", "s/temp1 dx *", "temp1 s/t/temp1 ax z"),
        ("*\n!src\nsrc/*.o", "a src/a.o", "src src/a.c"),
    ],
)
def test_rules_are_dockers(rules, excluded, kept):
    assert [path for path in f"{excluded} {kept}".split() if DockerIgnore(rules).excludes(path)] == excluded.split()


def test_no_folder_is_passed_over_that_holds_something_to_keep():
    chance = random.Random(8)
    for _ in range(2000):
        rules = [
            chance.choice(["", "!"]) + "/".join(chance.choices(["a", "b", "*", "**"], k=chance.randint(1, 3)))
            for _ in range(3)
        ]
        ignore, folder = DockerIgnore("\n".join(rules)), "/".join(chance.choices("ab", k=chance.randint(1, 2)))
        if ignore.excludes(folder) and not ignore.may_keep_below(folder):
            assert all(ignore.excludes(f"{folder}/{rest}") for rest in ("a", "b", "a/b", "c/a")), rules


def measured(folder, dockerfile=None):
    (context := BuildContext(folder, dockerfile)).measure()
    return context


def names(context):
    return tarfile.open(fileobj=io.BytesIO(b"".join(context.read()))).getnames()


def test_the_id_follows_what_is_sent_and_nothing_else(tmp_path):
    (tmp_path / "out").mkdir()
    for name, text in {".dockerignore": "out\n!out/keep", "out/keep": "", "out/drop": "", "main": "1"}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "link").symlink_to("out")
    first = measured(tmp_path)
    assert names(first) == ["link", "main", "out/keep"]
    (tmp_path / "out/drop").write_text("more")
    os.utime(tmp_path / "main", (5, 5))
    assert measured(tmp_path).id == first.id
    (tmp_path / "main").write_text("2")
    assert measured(tmp_path).id != first.id
    with pytest.raises(InvalidArgumentError, match="changed while"):
        names(first)
    (tmp_path / "Other.dockerignore").write_text("*\n!out/drop")
    assert names(measured(tmp_path, tmp_path / "Other")) == ["out/drop"]
