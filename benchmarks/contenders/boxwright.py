import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack
from importlib.metadata import version

import httpx
import yaml

from benchmarks.contenders import CPUS, IMAGE, MEMORY_MIB, Contender
from boxwright.crds.resource import API_VERSION
from boxwright.local.api import Object
from boxwright.local.cluster import LocalCluster
from boxwright.local.home import Home, default_cache

BOXES = f"/apis/{API_VERSION}/namespaces/default/boxes"
DEADLINE_SECONDS = 900


class Boxwright(Contender[str]):
    """Goes through the API server, as `kubectl apply` and `kubectl wait` do."""

    name = "Boxwright"
    _events: AsyncIterator[str]
    _vmm = ""

    def version(self) -> str:
        return f"{version('boxwright')} on {self._vmm}"

    async def start(self) -> None:
        self._cleanup = AsyncExitStack()
        home = Home(self.folder)
        home.create()
        # A budget that never stands in the way, since the peers have none.
        node = {"vmm": "cloud-hypervisor", "budget": {"cpus": 1000, "memory": "1Ti", "disk": "10Ti"}}
        home.user_settings.write_text(yaml.safe_dump({"layouts": {IMAGE: str(self.layout)}, "node": node}))
        cluster = LocalCluster(home, default_cache())
        self._cleanup.callback(cluster.down)
        plane = cluster.up().control_plane
        # The connection stays open between boxes, as the peers' runtimes do.
        client = httpx.AsyncClient(
            base_url=plane.server,
            verify=plane.api.tls,
            trust_env=False,
            timeout=None,
            limits=httpx.Limits(keepalive_expiry=None),
        )
        self._http = await self._cleanup.enter_async_context(client)
        watch = client.stream("GET", BOXES, params={"watch": "true", "timeoutSeconds": 24 * 3600})
        self._events = (await self._cleanup.enter_async_context(watch)).raise_for_status().aiter_lines()

    async def create_and_run(self, name: str, command: list[str]) -> tuple[str, str]:
        spec = {
            "image": f"{IMAGE}:latest",
            "resources": {"cpus": CPUS, "memory": f"{MEMORY_MIB}Mi"},
            "execs": [{"name": "first", "command": command}],
        }
        manifest = {"apiVersion": API_VERSION, "kind": "Box", "metadata": {"name": name}, "spec": spec}
        (await self._http.post(BOXES, json=manifest)).raise_for_status()
        status = (await self._next_event(name, _first_exec_finished))["object"]["status"]
        self._vmm = status["vmm"]
        return name, status["execs"][0].get("stdout", "")

    async def remove(self, box: str) -> None:
        (await self._http.delete(f"{BOXES}/{box}")).raise_for_status()
        await self._next_event(box, lambda event: event["type"] == "DELETED")

    async def stop(self) -> None:
        await self._cleanup.aclose()

    async def _next_event(self, name: str, wanted: Callable[[Object], bool]) -> Object:
        async with asyncio.timeout(DEADLINE_SECONDS):
            while True:
                event: Object = json.loads(await anext(self._events))
                if event["type"] == "ERROR":
                    raise RuntimeError(f"The watch failed: {event['object']['message']}")
                if event["object"]["metadata"].get("name") == name and wanted(event):
                    return event


def _first_exec_finished(event: Object) -> bool:
    status = event["object"].get("status", {})
    for condition in status.get("conditions", []):
        if (condition["type"], condition["status"]) == ("Stalled", "True"):
            raise RuntimeError(f"The box stalled: {condition['message']}")
    return any(entry["state"] == "Finished" for entry in status.get("execs", []))
