"""Who may write to a node's disk, and what its budget counts."""

import random

import pytest

from boxwright.crds.node_report import Budget
from boxwright.crds.shape import Shape
from boxwright.crds.units import GIB, MIB
from boxwright.node.boxes.problems import Problem
from boxwright.node.boxes.room import Room
from boxwright.node.kept import saved_bytes, volume_bytes
from boxwright.node.vmm.brake import LAST_BYTES, Rations


@pytest.mark.parametrize("seed", range(20))
def test_fillers_wait_while_a_modest_writer_goes_on(seed):
    chance, rations, free, waiting = random.Random(seed), Rations(), GIB, set()
    rates = {number: chance.randrange(MIB, 8 * MIB) for number in range(chance.randint(1, 20))} | {"modest": 16 << 10}
    sizes = {writer: chance.randrange(GIB) for writer in rates}
    for _ in range(500):
        waiting = rations.exceeded(free, sizes, waiting)
        assert "modest" not in waiting
        for writer in rates.keys() - waiting:
            sizes[writer] += rates[writer]
            free -= rates[writer]
    assert waiting == rates.keys() - {"modest"}
    assert free > LAST_BYTES


def test_all_wait_for_the_last_bytes_and_go_on_with_room_to_spare():
    rations, sizes = Rations(), {"a": 1, "b": 1}
    assert rations.exceeded(LAST_BYTES - 1, sizes, set()) == {"a", "b"}
    assert rations.exceeded(LAST_BYTES + 1, sizes, {"a", "b"}) == {"a", "b"}
    assert rations.exceeded(2 * LAST_BYTES, sizes, {"a", "b"}) == set()


def test_a_new_agent_gives_no_new_share_but_to_a_box_that_is_ending():
    rations = Rations()
    assert rations.exceeded(GIB, {"frozen": 1}, {"frozen"}) == {"frozen"}
    rations.renew("frozen")
    assert rations.exceeded(GIB, {"frozen": 1}, {"frozen"}) == set()


def test_saves_count_once_and_without_what_is_counted_elsewhere(tmp_path):
    def make(path, *links):
        for each in map(tmp_path.joinpath, (path, *links)):
            each.parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(bytes(MIB))
        for link in links:
            (tmp_path / link).hardlink_to(tmp_path / path)

    make("boxes/a/disk", "boxes/a/saved/disk")
    make("images/i/image.erofs", "boxes/a/saved/image", "snapshots/s/image")
    make("images/i/templates/t/memory", "forks/f/memory")
    assert saved_bytes(tmp_path) == 0
    make("snapshots/s/memory", "boxes/a/saved/memory")
    make("snapshots/imported/image")
    make("forks/f/disk")
    make("fetched/x/disk")
    assert saved_bytes(tmp_path) == 4 * MIB
    make("volumes/in-use/disk")
    make("volumes/retained/disk")
    assert volume_bytes(tmp_path, {"in-use"}) == MIB


def test_what_is_kept_and_what_is_promised_share_one_budget():
    room, woken = Room(Budget(cpus=9, memory=9, disk=10 * GIB)), []
    room.take("a", Shape(1, 1, 4 * GIB), list)
    room.keep(3 * GIB)
    assert room.budget.disk == 7 * GIB
    with pytest.raises(Problem, match="needs 4Gi, has 3Gi free"):
        room.keep(4 * GIB)
    with pytest.raises(Problem, match="needs 4Gi, has 3Gi free"):
        room.take("b", Shape(1, 1, 4 * GIB), lambda: woken.append("b"))
    assert room.note_kept("saves", 2 * GIB)
    assert woken == ["b"]
    room.take("b", Shape(1, 1, 4 * GIB), list)
