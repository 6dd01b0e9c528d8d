"""One gateway's hold on one build: it runs the build, and says in the Image's status how that goes."""

import asyncio
import contextlib
import logging
from datetime import timedelta
from typing import Any

from boxwright.api.errors import Reason
from boxwright.crds.build import BUILD_FAILED, CONTEXT_MISSING, BuildStatus
from boxwright.crds.image import Image
from boxwright.crds.resource import READY, now
from boxwright.crds.units import format_duration
from boxwright.gateway.boxes.directory import Directory
from boxwright.gateway.builds.contexts import ContextMissingError
from boxwright.gateway.builds.run import Means, Run
from boxwright.gateway.failures import explain, text
from boxwright.kube import ConflictError, KubeError

log = logging.getLogger(__name__)

HOLD = timedelta(seconds=30)

_RENEW_SECONDS = 5.0
_RETRY_SECONDS = 2.0
_DRAIN_SECONDS = 2.0  # For those who follow a log of which the status will hold only the end.
_LONGEST_MESSAGE = 2000
_PASSING = (Reason.UNAVAILABLE, Reason.TOO_MANY_REQUESTS, Reason.TIMEOUT, Reason.ALREADY_EXISTS)


class Tenure:
    """Whoever made it cancels it, once the status names another build or another driver."""

    def __init__(self, means: Means, directory: Directory, image: Image) -> None:
        assert image.status.build
        self.claim: BuildStatus = image.status.build
        self._cluster = means.cluster
        self._directory = directory
        self._image = image
        self._run = Run(means, image)
        self._doing = ""
        self._obstacle = ""

    def holds(self, image: Image | None) -> bool:
        build = image.status.planned_build if image and image.uid == self._image.uid else None
        return bool(build and build.is_running and (build.id, build.driver) == (self.claim.id, self.claim.driver))

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            renewing = tasks.create_task(self._keep_renewing())
            outcome = await self._outcome()
            renewing.cancel()
        summary = self._run.log
        if summary.place.line > len(summary.tail):
            await asyncio.sleep(_DRAIN_SECONDS)
        outcome |= {"finishedAt": now().isoformat(), "log": list(summary.tail), "logLines": summary.place.line}
        while True:
            with contextlib.suppress(KubeError):
                return await self._write(outcome)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _outcome(self) -> dict[str, Any]:
        assert self._image.spec.build
        allowed, reason = self._image.spec.build.timeout, BUILD_FAILED
        try:
            async with asyncio.timeout(allowed - (now() - self.claim.started_at).total_seconds()):
                return {"phase": "Succeeded", "reference": await self._persist(), "step": "", "message": ""}
        except TimeoutError:
            stage = self._activity() or self._run.log.step or "starting"
            message = f"the build took longer than its timeout of {format_duration(allowed)}, and was at: {stage}"
        except ContextMissingError:
            reason, message = CONTEXT_MISSING, "the uploaded context is no longer there; build from its folder again"
        except Exception as error:
            message = _shown(explain(error))
        return {"phase": "Failed", "reason": reason, "message": message, "step": self._run.log.step}

    async def _persist(self) -> str:
        """Outlasts a restart of the API server, the operator or the builder's node agent."""
        while True:
            try:
                return await self._attempt()
            except ContextMissingError:
                raise
            except Exception as error:
                if (cause := explain(error)).reason not in _PASSING:
                    raise cause from None
                self._obstacle = _shown(cause)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _attempt(self) -> str:
        box = await self._run.start_builder()
        await self._write({"nodeName": box.status.node_name})  # The broker then answers that node.
        self._doing = self._obstacle = ""
        await self._run.build(box)
        self._doing = "storing the image"
        return await self._run.publish(box)

    def _activity(self) -> str:
        """What goes on, when that is no step of the Dockerfile."""
        box = self._directory.seen(self._image.namespace, self.claim.box)
        if box and (ready := box.status.condition(READY)) and not ready.holds:
            return f"waiting for the builder ({ready.reason}: {ready.message})"
        return self._obstacle or self._doing

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            try:
                held_until = (now() + HOLD).isoformat()
                await self._write({"heldUntil": held_until, "step": self._run.log.step, "message": self._activity()})
            except KubeError as error:
                log.warning("Could not report on the build of %s: %s", self._image.key, error)

    async def _write(self, changes: dict[str, Any]) -> None:
        while self.holds(image := await self._cluster.get(Image, self._image.name, self._image.namespace)):
            assert image
            with contextlib.suppress(ConflictError):
                await self._cluster.patch_status(image, {"build": changes})
                return


def _shown(error: Exception) -> str:
    """The builder may have chosen the words, and a status that is too large would never be written."""
    return text(str(error)[:_LONGEST_MESSAGE])
