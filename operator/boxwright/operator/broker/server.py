"""The broker's HTTPS server. `boxwright.crds.broker` describes the exchange."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from boxwright.crds.box import Box, ResolvedImage
from boxwright.crds.broker import CERTIFICATE_ROUTE, REFUSED, ROUTE, Refusal, Refused
from boxwright.crds.image import BUCKET_HOST, Image, ImageVersion
from boxwright.crds.image_source import ImageDestination, ImageSource
from boxwright.crds.inputs import narrowed
from boxwright.crds.resource import Key, Model
from boxwright.crds.settings import Settings
from boxwright.crds.snapshot import Snapshot
from boxwright.crds.ssh import BOX_KEY_ROUTE, INSTALLATION_KEY_ROUTE
from boxwright.kube import Cluster, KubeError
from boxwright.operator.broker.authority import Authority
from boxwright.operator.broker.bucket_keys import read_bucket_keys
from boxwright.operator.broker.callers import Callers, Component
from boxwright.operator.broker.egress_secrets import read_egress_secrets
from boxwright.operator.broker.grants import Grants
from boxwright.operator.broker.host_keys import installation_host_key, own_host_key
from boxwright.operator.broker.inputs import read_inputs
from boxwright.operator.images import ImageResolver
from boxwright.operator.view import Store, View
from boxwright.registry.errors import RegistryError

Placed = TypeVar("Placed", Box, Snapshot, Image)


class BrokerServer:
    def __init__(
        self, cluster: Cluster, view: View, settings: Settings, resolver: ImageResolver, listening: asyncio.Event
    ) -> None:
        self._cluster = cluster
        self._view = view
        self._settings = settings
        self._resolver = resolver
        self._listening = listening
        self._callers = Callers(cluster, settings.system_namespace)
        self._grants = Grants(cluster, settings)

    async def run(self) -> None:
        app = web.Application(middlewares=[_explain_failure])
        for plural, part, handler in (
            (Box.plural, "inputs", self._box_inputs),
            (Box.plural, "secrets", self._box_secrets),
            (Box.plural, "bucket-keys", self._bucket_keys),
            (Box.plural, "source", self._box_source),
            (Box.plural, "saves", partial(self._grant, self._view.boxes)),
            (Snapshot.plural, "saves", partial(self._grant, self._view.snapshots)),
            (Image.plural, "source", self._image_source),
            (Image.plural, "base", self._base_source),
            (Image.plural, "destination", self._destination),
        ):
            app.router.add_get(ROUTE.format(namespace="{namespace}", plural=plural, name="{name}", part=part), handler)
        app.router.add_get(INSTALLATION_KEY_ROUTE, self._host_key)
        app.router.add_get(BOX_KEY_ROUTE, self._host_key)
        authority = await Authority.open(self._cluster, self._settings.system_namespace)
        app.router.add_post(CERTIFICATE_ROUTE, partial(self._certify, authority))
        tls = authority.serving_context(self._settings.broker.url)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, self._settings.broker.host, self._settings.broker.port, ssl_context=tls).start()
            self._listening.set()
            await asyncio.Future()
        finally:
            await runner.cleanup()

    async def _certify(self, authority: Authority, request: web.Request) -> web.Response:
        caller = await self._caller(request)
        try:
            key = load_pem_public_key(await request.read())
        except ValueError:
            key = None
        if not isinstance(key, ec.EllipticCurvePublicKey):
            raise web.HTTPBadRequest(text="send an elliptic-curve public key in PEM")
        return _answer(authority.certify(key, caller.node))

    async def _host_key(self, request: web.Request) -> web.Response:
        if (await self._caller(request)).node is not None:
            raise web.HTTPForbidden(text="only gateways may ask for this")
        if box := request.match_info.get("name"):
            return _answer(await own_host_key(self._cluster, request.match_info["namespace"], box))
        return _answer(await installation_host_key(self._cluster, self._settings.system_namespace))

    async def _box_inputs(self, request: web.Request) -> web.Response:
        box = await self._callers_own(request, self._view.boxes)
        return _answer(await read_inputs(self._cluster, narrowed(box, request.query.get("only", ""))))

    async def _box_secrets(self, request: web.Request) -> web.Response:
        box, system = await self._callers_own(request, self._view.boxes), self._settings.system_namespace
        return _answer(await read_egress_secrets(self._cluster, box, system))

    async def _bucket_keys(self, request: web.Request) -> web.Response:
        box = await self._callers_own(request, self._view.boxes)
        return _answer(await read_bucket_keys(self._cluster, box, request.query.get("volume", "")))

    async def _box_source(self, request: web.Request) -> web.Response:
        box = await self._callers_own(request, self._view.boxes)
        if box.status.image is None:
            raise web.HTTPConflict(text=f"the Box {box.key} has no resolved image")
        return _answer(await self._source(box.namespace, box.status.image))

    async def _image_source(self, request: web.Request) -> web.Response:
        image = await self._callers_own(request, self._view.images)
        if image.status.current is None:
            raise web.HTTPConflict(text=f"the Image {image.key} is not resolved")
        return _answer(await self._source(image.namespace, image.status.current))

    async def _base_source(self, request: web.Request) -> web.Response:
        image = await self._callers_own(request, self._view.images, building=True)
        for base in image.status.plan.bases if image.status.plan else ():
            if f"{base.version.repository}@{base.version.digest}" == request.query.get("base"):
                return _answer(await self._source(image.namespace, base.version))
        raise web.HTTPConflict(text=f"the Image {image.key} has no such base")

    async def _destination(self, request: web.Request) -> web.Response:
        image = await self._callers_own(request, self._view.images, building=True)
        if image.spec.build and image.spec.build.push:
            if not image.current_build:  # Or an earlier Dockerfile's result could go to a later one's tag.
                raise web.HTTPConflict(text=f"the Image {image.key} has changed, and has no new plan yet")
            return _answer(await self._resolver.destination(image.namespace, image.spec.build.push))
        grant = await self._grants.grant(image.namespace) if self._settings.bucket.name else None
        return _answer(ImageDestination(bucket=grant))

    async def _source(self, namespace: str, image: ResolvedImage | ImageVersion) -> ImageSource:
        for owner in (namespace, self._settings.system_namespace):
            if image.repository.startswith(f"{BUCKET_HOST}/{owner}/"):
                return ImageSource(bucket=await self._grants.grant(owner))
        return await self._resolver.source(namespace, image)

    async def _grant(self, store: Store[Placed], request: web.Request) -> web.Response:
        return _answer(await self._grants.grant((await self._callers_own(request, store)).namespace))

    async def _callers_own(self, request: web.Request, store: Store[Placed], *, building: bool = False) -> Placed:
        """The object that the request is about, provided that it is placed, or being built, on the caller's node."""
        node = (await self._caller(request)).node
        if node is None:
            raise web.HTTPForbidden(text="only node agents may ask for this")
        key = Key(request.match_info["namespace"], request.match_info["name"])
        obj = store.get(key)
        # The node has its own watch, and may be ahead of ours.
        if obj is None or obj.metadata.resource_version != request.query.get("resourceVersion"):
            obj = await self._cluster.get(store.kind, key.name, key.namespace)
        if obj is None or obj.uid != request.query.get("uid") or not _is_on(obj, node, building):
            raise web.HTTPForbidden(text=f"the {store.kind.kind} {key} is not placed on {node}")
        return obj

    async def _caller(self, request: web.Request) -> Component:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme == "Bearer" and token and (caller := await self._callers.identify(token)):
            return caller
        raise web.HTTPUnauthorized(
            text="send a node agent's token, bound to its Node, or a gateway's, for the audience boxwright"
        )


def _is_on(obj: Box | Snapshot | Image, node: str, building: bool) -> bool:
    if isinstance(obj, Image):
        return obj.status.is_being_built_on(node) if building else obj.status.is_kept_by(node)
    return obj.status.node_name == node


def _answer(body: Model, status: int = 200) -> web.Response:
    return web.json_response(text=body.model_dump_json(), status=status)


@web.middleware
async def _explain_failure(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    try:
        return await handler(request)
    except (Refused, RegistryError) as error:
        return _answer(Refusal(reason=error.reason, message=error.message), REFUSED)
    except KubeError as error:
        raise web.HTTPServiceUnavailable(text=str(error)) from error
