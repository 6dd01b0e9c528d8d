"""The file that a snapshot is exported to, and what a stranger's can do."""

import json
import random
import shutil
import struct

import pytest
import zstandard
from blake3 import blake3

from boxwright.crds.box import BoxSpec
from boxwright.crds.units import GIB, MIB, TIB
from boxwright.node import disks
from boxwright.node.saves import SaveError, archive
from boxwright.node.saves.checksums import BLOCK_SIZE, checksum
from boxwright.node.saves.packing import Parcel
from boxwright.node.vmm.memory import is_dense

LEAD = len(archive.MAGIC) + 40


@pytest.fixture
async def exported(save):
    return b"".join([piece async for piece in archive.write_archive(Parcel.of_save(save), "amd64", {"user": "7"})])


@pytest.fixture
def read(tmp_path):
    async def read(data):
        async def pieces():
            for start in range(0, len(data), 1000):
                yield data[start : start + 1000]

        shutil.rmtree(read.folder, ignore_errors=True)
        read.folder.mkdir()
        return await archive.read_archive(pieces(), read.folder, "team", "amd64")

    read.folder = tmp_path / "imported"
    return read


def split(data):
    (length,) = struct.unpack_from("!I", data, len(archive.MAGIC) + 4)
    return json.loads(data[LEAD : LEAD + length]), data[LEAD + length :]


def joined(header, body, format=1):
    text = json.dumps(header).encode()
    return archive.MAGIC + struct.pack("!II", format, len(text)) + blake3(text).digest() + text + body


def edited(data, path, value):
    header, body = split(data)
    *parents, last = path
    target = header
    for key in parents:
        target = target[key]
    target[last] = value
    return joined(header, body)


async def test_files_come_back_as_they_were_with_holes_but_for_the_patch(save, exported, read):
    header = await read(exported)
    assert {path.name: checksum(path) for path in read.folder.iterdir()} == save.checksums
    assert (read.folder / "disk").stat().st_blocks * 512 < 4 * MIB
    assert is_dense(read.folder / "memory-ranges")
    assert len(exported) < 20_000
    assert (header.settings, header.manifest.memory.patch) == ({"user": "7"}, save.manifest.memory.patch)


async def test_any_cut_or_flipped_bit_is_refused_or_harmless(save, exported, read):
    chance = random.Random(11)
    for position in [*range(0, LEAD, 5), *chance.sample(range(len(exported)), 60), len(exported) - 1]:
        with pytest.raises(SaveError, match="ends too soon"):
            await read(exported[:position])
        flipped = bytearray(exported)
        flipped[position] ^= 1 << chance.randrange(8)
        try:
            await read(bytes(flipped))
        except SaveError:
            continue
        # zstd has a few bits that mean nothing.
        assert {path.name: checksum(path) for path in read.folder.iterdir()} == save.checksums
    with pytest.raises(SaveError, match="goes on after its end"):
        await read(exported + b"\0")
    with pytest.raises(SaveError, match="has format 2, and this release reads format 1"):
        await read(joined(*split(exported), format=2))


@pytest.mark.parametrize(
    ("path", "value", "complaint"),
    [
        (["files", "../escape"], {"size": 1, "checksum": "0" * 64}, "header is invalid"),
        (["files", "state.json"], {"size": 1, "checksum": "0" * 64}, "should hold the files"),
        (["files", "state", "size"], GIB, "larger than the limit of 64Mi"),
        (["files", "memory-ranges", "size"], GIB, "larger than the limit of 24Mi"),
        (["files", "disk", "size"], TIB, "disk is not of the size"),
        (["files", "memory", "size"], GIB, "memory is not as it states"),
        (["files", "image", "checksum"], "0" * 64, "'image' is damaged"),
        (["manifest", "memory", "patch"], [[-4096, 2 * BLOCK_SIZE + 4096]], "memory is not as it states"),
        (["manifest", "memory"], None, "should hold the files disk, image"),
        (["manifest", "taken_at"], "2026-01-01T00:00:00", "header is invalid"),  # No status could hold it.
        (["architecture"], "arm64", "is for arm64"),
        (["settings", "resources"], {"cpus": -1}, "header is invalid"),
    ],
)
async def test_a_header_that_lies_is_refused(exported, read, path, value, complaint):
    with pytest.raises(SaveError, match=complaint):
        await read(edited(exported, path, value))


async def test_a_bomb_is_not_unpacked(exported, read, monkeypatch):
    frame = zstandard.compress(bytes(256 * MIB))
    with pytest.raises(SaveError, match="'disk' is damaged"):
        await read(
            joined(split(exported)[0], struct.pack("!QI", 0, len(frame)) + frame + struct.pack("!QI", 4 * GIB, 0))
        )
    assert not (read.folder / "disk").stat().st_blocks
    monkeypatch.setattr(archive, "MOST_DATA", 2 * MIB)
    with pytest.raises(SaveError, match="more data than the limit"):
        await read(exported)


async def test_it_leaves_the_disk_its_reserve(exported, read, monkeypatch):
    monkeypatch.setattr(disks, "DISK_RESERVE_BYTES", 1 << 60)
    header, body = split(exported)
    patch_first = header | {"files": {"memory-ranges": None} | header["files"]}
    for data in (exported, joined(patch_first, body)):
        with pytest.raises(OSError, match="No space left"):
            await read(data)
        assert not any(path.stat().st_blocks for path in read.folder.iterdir())


async def test_the_main_process_stays_the_same(exported, read):
    main = {"command": ["python"], "args": ["app.py"], "stdin": True, "tty": True, "restartPolicy": "Always"}
    assert (await read(edited(exported, ["settings"], main))).settings == main


async def test_what_was_denied_does_not_become_open(exported, read):
    header = await read(edited(exported, ["settings"], {"network": {"egress": {"deny": ["0.0.0.0/0"]}}}))
    assert header.settings == {"network": {"egress": {"mode": "None"}}}


async def test_it_cannot_name_an_image_a_secret_a_volume_or_a_privilege(save, exported, read):
    secret = {"name": "theirs", "key": "token"}
    greedy = {
        "env": [{"name": "A", "value": "plain"}, {"name": "B", "valueFrom": {"secretKeyRef": secret}}],
        "secrets": [{"env": "C", "secretKeyRef": secret, "hosts": ["example.test"]}],
        "volumes": [{"name": "theirs", "mountPath": "/data"}],
        "security": {"privileged": True, "capabilities": {"add": ["SYS_ADMIN"]}, "noNewPrivileges": True},
        "network": {"egress": {"mode": "AllowList", "allow": ["example.test"]}},
        "tolerations": [{"operator": "Exists"}],
        "nodeSelector": {"pool": "theirs"},
        "resources": {"disk": "64Mi"},
    }
    data = edited(edited(exported, ["settings"], greedy), ["manifest", "memory", "run", "spec"], greedy)
    header = await read(data)
    assert header.settings == {
        "env": [{"name": "A", "value": "plain"}],
        "security": {"noNewPrivileges": True},
        "network": {"egress": {"mode": "None"}},
        "resources": {"disk": "4Gi"},
    }
    spec = header.manifest.memory.run.spec
    assert (spec.secrets, spec.volumes, spec.security) == ([], [], BoxSpec.model_validate(greedy).security)

    image = header.manifest.image
    assert image.repository == "loaded.boxwright.local/team/amd64"
    other = await read(edited(exported, ["manifest", "image_config", "cmd"], ["something", "else"]))
    assert len({save.manifest.image.digest, image.manifest_digest, other.manifest.image.manifest_digest}) == 3
