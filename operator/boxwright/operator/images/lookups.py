"""Asking registries what a reference stands for, and remembering the answer for the namespace that asked."""

import asyncio
import contextlib
import time
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from weakref import WeakValueDictionary

from boxwright.aio.shared import SharedTasks
from boxwright.crds.image import ImageVersion, is_in_bucket, is_loaded, loaded_repository
from boxwright.kube.queue import ReconcileQueue
from boxwright.operator.images.access import Access
from boxwright.registry.errors import Reason, RegistryError
from boxwright.registry.logins import candidates
from boxwright.registry.lookup import look_up
from boxwright.registry.references import Reference, parse_reference

# For how many seconds an answer is used as it is, and for how many while a new one is being fetched.
TAG_SECONDS = (10.0, 60.0)
DIGEST_SECONDS = (300.0, 3600.0)
FAILURE_SECONDS = (2.0, 2.0)
OUTAGE_SECONDS = 3600.0  # For this long, a registry that is down is taken to stand by its last answer.
RENEWAL_DELAY = 1.0  # Lets the box that set a renewal off start first.
ANSWERS_KEPT = 4096
CALLS_PER_NAMESPACE = 8

Question = tuple[str, Hashable, str]  # A namespace, the fingerprint of its logins, and a reference.


@dataclass(frozen=True)
class _Answer:
    result: ImageVersion | RegistryError
    asked_at: float
    answered_at: float  # Earlier than `asked_at` during an outage.


class Lookups:
    """An answer proves access, so it serves only its namespace, and only until that one's logins change."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._answers: dict[Question, _Answer] = {}
        self._calls: SharedTasks[Question, ImageVersion] = SharedTasks()
        self._slots: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._renewals: ReconcileQueue[Question] = ReconcileQueue(self._renew)

    async def run(self) -> None:
        await self._renewals.run()

    async def recent(self, namespace: str, reference: str) -> ImageVersion:
        question = (namespace, self._access.fingerprint(namespace), reference)
        answer = self._answers.get(question)
        if answer is None or time.monotonic() - answer.asked_at >= _lifetimes(answer)[1]:
            with contextlib.suppress(RegistryError):  # It is in the answer, unless an earlier success stands in.
                await self._ask(question)
            answer = self._answers[question]
        elif time.monotonic() - answer.asked_at >= _lifetimes(answer)[0]:
            self._renewals.add(question)
        if isinstance(answer.result, RegistryError):
            raise RegistryError(answer.result.reason, answer.result.message)
        return answer.result

    async def fresh(self, namespace: str, reference: str) -> ImageVersion:
        return await self._ask((namespace, self._access.fingerprint(namespace), reference))

    async def _renew(self, question: Question) -> None:
        await asyncio.sleep(RENEWAL_DELAY)
        answer = self._answers.get(question)
        if answer and time.monotonic() - answer.asked_at >= _lifetimes(answer)[0]:
            with contextlib.suppress(RegistryError):
                await self._ask(question)

    async def _ask(self, question: Question) -> ImageVersion:
        return await self._calls.run(question, partial(self._ask_and_remember, question))

    async def _ask_and_remember(self, question: Question) -> ImageVersion:
        namespace, _, reference = question
        try:
            async with self._slots.setdefault(namespace, asyncio.Semaphore(CALLS_PER_NAMESPACE)):
                version = await self._search(namespace, reference)
        except RegistryError as error:
            self._remember(question, error)
            raise
        self._remember(question, version)
        return version

    def _remember(self, question: Question, result: ImageVersion | RegistryError) -> None:
        moment = answered_at = time.monotonic()
        last = self._answers.pop(question, None)
        is_outage = isinstance(result, RegistryError) and result.reason is Reason.UNREACHABLE
        if is_outage and last and isinstance(last.result, ImageVersion) and moment - last.answered_at < OUTAGE_SECONDS:
            result, answered_at = last.result, last.answered_at
        self._answers[question] = _Answer(result, moment, answered_at)
        if len(self._answers) > ANSWERS_KEPT:
            del self._answers[next(iter(self._answers))]

    async def _search(self, namespace: str, text: str) -> ImageVersion:
        """Only a plain "not here" moves on, so that an outage or a bad password never yields another's image."""
        parsed = parse_reference(text)
        if is_loaded(parsed.repository) or is_in_bucket(parsed.repository):
            return _loaded(namespace, text, parsed)
        logins = self._access.logins(namespace)
        misses = []
        for reference in candidates(parsed, logins):
            try:
                source = await self._access.source(reference.repository, logins)
                found = await look_up(source, reference.version)
            except RegistryError as error:
                misses.append(f"{reference}: {error.message}")
                if error.reason is not Reason.NOT_FOUND:
                    raise RegistryError(error.reason, misses[-1]) from None
            else:
                return ImageVersion(
                    reference=text, repository=reference.repository, digest=found.digest, manifests=found.manifests
                )
        raise RegistryError(Reason.NOT_FOUND, "; ".join(misses))


def _loaded(namespace: str, text: str, reference: Reference) -> ImageVersion:
    """Whether a node has it is for placement to find out."""
    repository, architecture = reference.repository, reference.path.rpartition("/")[2]
    if not reference.digest or repository != loaded_repository(namespace, architecture, reference.host or ""):
        raise RegistryError(Reason.NOT_FOUND, f"{text} is not an image that was loaded in the namespace {namespace}")
    manifests = {architecture: reference.digest}
    return ImageVersion(reference=text, repository=repository, digest=reference.digest, manifests=manifests)


def _lifetimes(answer: _Answer) -> tuple[float, float]:
    if isinstance(answer.result, RegistryError):
        return FAILURE_SECONDS
    return DIGEST_SECONDS if "@" in answer.result.reference else TAG_SECONDS
