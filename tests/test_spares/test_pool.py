"""A pool's counting, with stand-ins for VMs."""

import asyncio
import errno
import random
from types import SimpleNamespace

import pytest

from boxwright.crds.box import ResolvedImage
from boxwright.crds.image import Image
from boxwright.crds.node_report import Budget
from boxwright.crds.shape import SIZES
from boxwright.node.boxes.problems import Problem
from boxwright.node.boxes.room import Room
from boxwright.node.spares import pool as pools
from boxwright.node.spares.making import Kind, Spare

SMALL = SIZES["small"]
KIND = Kind(ResolvedImage(reference="a", repository="a", digest="d", manifest_digest="m"), "small", "team", False)


class Vm:
    def __init__(self, living):
        self.jail, self.alive, self._living = self, True, living
        living.add(self)

    def last_words(self):
        return ""

    async def destroy(self):
        await asyncio.sleep(0)
        self.alive = False
        self._living.discard(self)


class Maker:
    def __init__(self):
        self.living, self.attempts, self.most, self.fault = set(), 0, 0, None

    async def fetch(self, kind, owner):
        return SimpleNamespace(shape=SMALL)

    def folders(self, kind, template):
        return set()

    async def prepare(self, kind, template):
        pass

    async def make(self, kind, template, disk):
        self.attempts += 1
        await asyncio.sleep(0)
        if self.fault == "never ready":
            raise Problem("StartCommandFailed", "no config")
        if self.fault == "no room" and self.attempts <= 2 * pools.FAILURES_AN_HOUR:
            raise OSError(errno.ENOSPC, "No space left on device")
        vm = Vm(self.living)
        vm.alive = self.fault != "dies"
        self.most = max(self.most, len(self.living))
        return Spare(vm, disk, template, None)


def image(generation=1):
    return Image(metadata={"name": "app", "uid": "u", "generation": generation}, spec={"reference": "a"})


async def settle(turns=300):
    for _ in range(turns):
        await asyncio.sleep(0)


@pytest.fixture
async def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(pools, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(pools, "_RETRY_SECONDS", 0)
    maker, room = Maker(), Room(Budget(cpus=100, memory=6 * SMALL.memory, disk=100 * SMALL.disk))
    pool = pools.Pool(KIND, image(), maker, room, tmp_path, lambda: None)
    task = asyncio.create_task(pool.run())
    yield pool, maker, room
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
    assert not maker.living


async def test_twenty_claims_at_once_get_one_spare_each_or_none(rig):
    pool, maker, _ = rig
    pool.update(image(), 5)
    await settle()
    claimed = {spare.vm for _ in range(20) if (spare := pool.claim())}
    assert len(claimed) == 5
    maker.living -= claimed
    await settle()
    assert (len(pool.ready), maker.attempts, maker.most) == (5, 10, 5)
    assert not claimed & {spare.vm for spare in pool.ready}


@pytest.mark.parametrize(("fault", "reason"), [("never ready", "StartCommandFailed"), ("dies", "SpareDied")])
async def test_a_pool_that_never_fills_stops_trying_until_its_image_is_edited(rig, fault, reason):
    pool, maker, _ = rig
    maker.fault = fault
    pool.update(image(), 5)
    await settle()
    pool.update(image(), 4)
    await settle()
    assert (maker.attempts, pool.report().failure) == (pools.FAILURES_AN_HOUR, reason)

    maker.fault = None
    pool.update(image(generation=2), 4)
    await settle()
    assert (pool.report().ready, pool.report().failure) == (4, "")


async def test_a_full_disk_uses_up_none_of_a_pools_tries(rig, monkeypatch):
    monkeypatch.setattr(pools, "_FULL_DISK_SECONDS", 0)
    pool, maker, _ = rig
    maker.fault = "no room"
    pool.update(image(), 1)
    await settle()
    assert (pool.report().ready, pool.report().failure) == (1, "")


async def test_spares_yield_to_boxes_and_return(rig):
    pool, maker, room = rig
    pool.update(image(), 5)
    await settle()
    room.take("box", SIZES["medium"], None)
    assert len(pool.ready) == 2
    await settle()
    assert len(maker.living) == 2
    assert (pool.report().failure, "budget" in pool.report().message) == ("", True)

    room.hold("box", None)
    await settle()
    assert (len(pool.ready), pool.report().message) == (5, "")


@pytest.mark.parametrize("seed", range(10))
async def test_in_any_order_of_events_it_stays_within_its_count_and_the_budget(rig, seed):
    pool, maker, room = rig
    chance, boxes, taken = random.Random(seed), [], set()
    for step in range(200):
        action = chance.choice(["count", "claim", "box", "end"])
        if action == "count":
            pool.update(image(), chance.randint(0, 5))
        elif action == "end" and boxes:
            room.hold(boxes.pop(), None)
        elif len(boxes) < 6:
            if action == "claim" and (spare := pool.claim()):
                assert spare.vm.alive
                assert spare.vm not in taken
                taken.add(spare.vm)
                maker.living.remove(spare.vm)
            room.take(str(step), SMALL, None)
            boxes.append(str(step))
        await settle(chance.randint(0, 8))
        assert len(pool.ready) <= min(pool.count, 6 - len(boxes))
    await settle()
    assert len(maker.living) == len(pool.ready) == min(pool.count, 6 - len(boxes))
    assert maker.most <= 5
