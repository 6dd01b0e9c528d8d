import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from importlib.metadata import version
from pathlib import Path

import httpx
import yaml

from benchmarks.contenders import CPUS, IMAGE, MEMORY_MIB, SERVER_PORT, Contender, Create, unseen_layouts
from benchmarks.timing import expect
from boxwright.api.credentials import API_KEY_VARIABLE, URL_VARIABLE
from boxwright.crds.resource import API_VERSION
from boxwright.local.api import Object
from boxwright.local.cluster import LocalCluster
from boxwright.local.home import Home, default_cache
from boxwright.sdk import AsyncClient, Box, Client
from tests.support import metrics
from tests.test_tunnels.rig import address_of

BOXES = f"/apis/{API_VERSION}/namespaces/default/boxes"
DEADLINE_SECONDS = 900
SPEC = {"image": f"{IMAGE}:latest", "resources": {"cpus": CPUS, "memory": f"{MEMORY_MIB}Mi"}}
# With no idle timeout, or the earlier boxes would pause in the middle of later rows.
_OPTIONS = {"wait": DEADLINE_SECONDS, "idle_timeout": None, **SPEC}


class Boxwright(Contender[str]):
    """Goes through the blocking SDK, the gateway and the node agent, with an API key."""

    name = "Boxwright"
    is_peer = False
    can_fork = True
    wanted_vmm = "cloud-hypervisor"
    has_usual_presets = False
    _events: AsyncIterator[str] | None = None
    _vmm = ""
    _spares_offered = 0

    def version(self) -> str:
        return f"{version('boxwright')} on {self._vmm}"

    async def start(self) -> None:
        self._cleanup = AsyncExitStack()
        home = Home(self.folder)
        home.create()
        # A budget that never stands in the way, since the peers have none.
        node = {"vmm": self.wanted_vmm, "budget": {"cpus": 1000, "memory": "1Ti", "disk": "10Ti"}}
        # Or the node would spend the first minutes unpacking the usual preset, which no row uses.
        images = {
            "layouts": {name: str(path) for name, path in {IMAGE: self.layout, **unseen_layouts(self.layout)}.items()},
            "presets": {} if self.has_usual_presets else {"base": SPEC["image"]},
        }
        home.user_settings.write_text(yaml.safe_dump({**images, "node": node}))
        cluster = LocalCluster(home, default_cache())
        self._cleanup.callback(cluster.down)
        plane = cluster.up().control_plane
        self.variables = home.client_variables()
        access = {"url": self.variables[URL_VARIABLE], "api_key": self.variables[API_KEY_VARIABLE]}
        self.client = self._cleanup.enter_context(Client(**access, namespace="default"))
        self.boxes = self.client.boxes
        self._concurrent = await self._cleanup.enter_async_context(AsyncClient(**access, namespace="default"))
        self._handles: dict[str, Box] = {}
        # The connection stays open between boxes, as the peers' runtimes do.
        client = httpx.AsyncClient(
            base_url=plane.server,
            verify=plane.api.tls,
            trust_env=False,
            timeout=None,
            limits=httpx.Limits(keepalive_expiry=None),
        )
        self._http = await self._cleanup.enter_async_context(client)

    async def create_and_run(self, name: str, command: list[str]) -> tuple[str, str]:
        self._vmm = self._create(name).info.details.vmm or ""
        return name, await self.run(name, command)

    async def create_from_unseen(self, name: str, image: str, command: list[str]) -> tuple[str, str]:
        self._create(name, image=f"{image}:latest")
        return name, await self.run(name, command)

    async def create_beside_others(self, name: str, command: list[str]) -> tuple[str, str]:
        box = await self._concurrent.boxes.create(name, **_OPTIONS)
        return name, (await box.exec(command)).stdout

    async def create_published(self, name: str) -> tuple[str, tuple[str, int]]:
        box = self._create(name)
        return name, address_of(box.expose(SERVER_PORT, protocol="TCP", public=True).url)

    def other_ways_to_create(self) -> dict[str, Create[str]]:
        return {"Manifest to first command, ms": self._apply_and_wait}

    async def await_spare(self) -> None:
        if not self._spares_offered:
            self.client.images.pull(f"{IMAGE}:latest", name="warm", warm=1, wait=DEADLINE_SECONDS)
        self._spares_offered += 1
        # The node's own count does not trail. The Image's says that the operator has heard.
        async with asyncio.timeout(DEADLINE_SECONDS):
            while not (self._on_node("boxwright_spares_ready") and self.client.images.get("warm").spares):
                await asyncio.sleep(1)

    async def drop_spares(self) -> None:
        expect(self._on_node("boxwright_spares_ended_total", outcome="claimed"), self._spares_offered, "Spares taken")
        self.client.images.remove("warm")

    async def fork(self, box: str, names: list[str]) -> list[str]:
        return [child.name for child in self._handles[box].fork(names, wait=DEADLINE_SECONDS)]

    async def run(self, box: str, command: list[str]) -> str:
        return self.boxes.ref(box).exec(command).stdout

    async def copy_in(self, box: str, source: Path, destination: str) -> None:
        self.boxes.ref(box).files.upload(source, destination)

    async def copy_out(self, box: str, source: str, destination: Path) -> None:
        self.boxes.ref(box).files.download(source, destination)

    async def remove(self, box: str) -> None:
        self.boxes.get(box).delete(wait=DEADLINE_SECONDS)

    async def stop(self) -> None:
        await self._cleanup.aclose()

    def handle(self, box: str) -> Box:
        return self._handles[box]

    def _on_node(self, metric: str, **labels: str) -> int:
        port = (self.folder / "run/node-1-metrics.port").read_text()
        return int(sum(metrics.values(f"http://127.0.0.1:{port}", metric, **labels)))

    def _create(self, name: str, **spec: str) -> Box:
        self._handles[name] = self.boxes.create(name, **_OPTIONS | spec)
        return self._handles[name]

    async def _apply_and_wait(self, name: str, command: list[str]) -> tuple[str, str]:
        """Through the API server alone, as `kubectl apply` and `kubectl wait` go."""
        if not self._events:
            watch = self._http.stream("GET", BOXES, params={"watch": "true", "timeoutSeconds": 24 * 3600})
            self._events = (await self._cleanup.enter_async_context(watch)).raise_for_status().aiter_lines()
        spec = {**SPEC, "execs": [{"name": "first", "command": command}]}
        manifest = {"apiVersion": API_VERSION, "kind": "Box", "metadata": {"name": name}, "spec": spec}
        (await self._http.post(BOXES, json=manifest)).raise_for_status()
        async with asyncio.timeout(DEADLINE_SECONDS):
            while True:
                event: Object = json.loads(await anext(self._events))
                if event["type"] == "ERROR":
                    raise RuntimeError(f"The watch failed: {event['object']['message']}")
                if event["object"]["metadata"].get("name") == name and _first_exec_finished(event):
                    return name, event["object"]["status"]["execs"][0].get("stdout", "")


def _first_exec_finished(event: Object) -> bool:
    status = event["object"].get("status", {})
    for condition in status.get("conditions", []):
        if (condition["type"], condition["status"]) == ("Stalled", "True"):
            raise RuntimeError(f"The box stalled: {condition['message']}")
    return any(entry["state"] == "Finished" for entry in status.get("execs", []))
