from boxwright.crds.core import Lease
from boxwright.crds.node_report import NodeReport
from boxwright.crds.units import MIB
from tests.support.waiting import eventually
from tests.test_faults.rig import BUDGET, NODE


def test_the_budget_counts_saves_and_retained_volumes(rig, census):
    def offered():
        lease = rig.cluster.api.get(f"/apis/coordination.k8s.io/v1/namespaces/boxwright-system/leases/node-{NODE}")
        return NodeReport.from_lease(Lease.model_validate(lease)).budget.disk

    def taken(*patterns):
        return sum(file.stat().st_blocks * 512 for pattern in patterns for file in rig.state.glob(pattern))

    volume = rig.client.volumes.create("retained")
    box = rig.client.boxes.create("box", volumes={"/data": volume})
    box.exec("for f in /data/file /file /dev/shm/file; do dd if=/dev/zero of=$f bs=1M count=8; done").check()
    box.snapshot("saved", memory=False)
    box.pause()
    kept = taken("snapshots/*/disk", "volumes/*/data/file", "boxes/*/saved/memory-ranges")
    eventually(lambda: offered() < BUDGET - kept + MIB)
    box.delete()
    volume.delete()
    rig.client.snapshots.delete("saved")
    eventually(lambda: offered() == BUDGET - 8 * MIB)
    rig.client.volumes.create("retained").delete(purge=True)
    eventually(lambda: offered() == BUDGET)
