"""Calls to the operator's broker, and the certificate that it issues."""

import asyncio
import logging
import ssl
from pathlib import Path
from typing import Any, NoReturn

import aiohttp

from boxwright.crds.broker import CA_KEY, CA_NAME, CERTIFICATE_ROUTE, REFUSED, Issued, Refusal, Refused
from boxwright.crds.core import ConfigMap
from boxwright.crds.settings import Settings
from boxwright.kube.cluster import Cluster
from boxwright.kube.errors import KubeError
from boxwright.pki import new_key, public_pem, tls_context

log = logging.getLogger(__name__)

RENEW_SECONDS = 600.0  # Far sooner than a certificate expires, so that a new CA spreads quickly too.
_FIRST_RETRY, _LONGEST_RETRY = 0.5, 10.0
_TIMEOUT = aiohttp.ClientTimeout(total=60)


class BrokerUnavailableError(Exception):
    """The broker gave no verdict. It is nothing that a box's owner can fix, so try again later."""


class BrokerClient:
    def __init__(self, cluster: Cluster, settings: Settings, token_file: Path) -> None:
        self._cluster = cluster
        self._settings = settings
        self._token_file = token_file
        self._session: aiohttp.ClientSession | None = None
        self._tls: ssl.SSLContext | None = None

    async def request(self, method: str, path: str, **options: Any) -> bytes:
        """Raises `Refused` or `BrokerUnavailableError`."""
        url = self._settings.broker.url
        self._session = self._session or aiohttp.ClientSession(timeout=_TIMEOUT)
        try:
            self._tls = self._tls or await self._trust_broker()
            async with self._session.request(
                method,
                url + path,
                headers={"Authorization": f"Bearer {self._token_file.read_text().strip()}"},  # read anew: it rotates
                ssl=self._tls,
                allow_redirects=False,
                **options,
            ) as response:
                body = await response.read()
        except (aiohttp.ClientError, KubeError, OSError) as error:
            self._tls = None  # The broker may have a new CA.
            raise BrokerUnavailableError(f"cannot reach the operator at {url}: {str(error) or 'timed out'}") from error
        if response.status == REFUSED:
            refusal = Refusal.model_validate_json(body)
            raise Refused(refusal.reason, refusal.message)
        if not response.ok:
            raise BrokerUnavailableError(f"the operator at {url} answered: {body.decode(errors='replace')}")
        return body

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _trust_broker(self) -> ssl.SSLContext:
        published = await self._cluster.get(ConfigMap, CA_NAME, self._settings.system_namespace)
        if not published or not published.data.get(CA_KEY):
            raise BrokerUnavailableError(f"the operator has not yet published its CA in the ConfigMap {CA_NAME}")
        return ssl.create_default_context(cadata=published.data[CA_KEY])


class Certificate:
    """One end of mutual TLS. While `keep_fresh` runs, `context` has a current certificate and demands the peer's."""

    def __init__(self, broker: BrokerClient, *, server: bool) -> None:
        self.context: ssl.SSLContext | None = None
        self.issued = asyncio.Event()
        self._broker = broker
        self._server = server

    async def keep_fresh(self) -> NoReturn:
        retry = _FIRST_RETRY
        while True:
            try:
                await self.renew()
                pause, retry = RENEW_SECONDS, _FIRST_RETRY
            except BrokerUnavailableError as error:
                log.warning("Will ask for a certificate again in %g s: %s", retry, error)
                pause, retry = retry, min(retry * 2, _LONGEST_RETRY)
            await asyncio.sleep(pause)

    async def renew(self) -> None:
        key = new_key()
        issued = Issued.model_validate_json(await self._broker.request("POST", CERTIFICATE_ROUTE, data=public_pem(key)))
        context = tls_context(key, issued.certificate.encode(), server=self._server)
        context.load_verify_locations(cadata=issued.authority)
        context.verify_mode = ssl.CERT_REQUIRED
        self.context = context
        self.issued.set()
