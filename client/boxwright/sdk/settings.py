"""Decides, from arguments and the environment, which gateway a client uses and as whom."""

import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from boxwright.api.credentials import API_KEY_VARIABLE, URL_VARIABLE
from boxwright.sdk.errors import ConfigurationError
from boxwright.sdk.transport.server import Server

if TYPE_CHECKING:
    from boxwright.sdk.kubeconfig import Context

LocalPath = str | os.PathLike[str]
NAMESPACE_VARIABLE, CA_VARIABLE = "BOXWRIGHT_NAMESPACE", "BOXWRIGHT_CA_FILE"


@dataclass
class Settings:
    url: str | None
    api_key: str | None = field(repr=False)
    namespace: str | None
    kubeconfig: LocalPath | None
    context: str | None
    ca_file: LocalPath | None
    retry_seconds: float
    _files: list[Path] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        # Whoever names a kubeconfig or a context means that cluster, whatever the environment says.
        if not (self.kubeconfig or self.context):
            self.url = self.url or os.environ.get(URL_VARIABLE)
            self.api_key = self.api_key or os.environ.get(API_KEY_VARIABLE, "").strip()
            self.ca_file = self.ca_file or os.environ.get(CA_VARIABLE)
        self.namespace = self.namespace or os.environ.get(NAMESPACE_VARIABLE)
        if self.api_key and not self.url:
            raise ConfigurationError("there is an API key but no URL", suggestion=f"Set {URL_VARIABLE} too.")
        if self.api_key and not re.fullmatch("[!-~]+", self.api_key):
            raise ConfigurationError("the API key has a character that no key has", suggestion="Copy it again.")

    def load_context(self) -> "Context":
        """Read anew, for a credential that has changed. A later `kubectl config use-context` moves no client."""
        from boxwright.sdk import kubeconfig  # With an API key, YAML need never load.

        self._files = self._files or kubeconfig.find_files(self.kubeconfig)
        context = kubeconfig.load_context(self._files, self.context)
        self.context = context.name
        return context

    def gateway(self, published_url: str = "", published_ca: str = "") -> Server:
        """The user's own choices come before what the cluster publishes."""
        tls = None
        try:
            if self.ca_file or published_ca:
                tls = ssl.create_default_context(cafile=self.ca_file, cadata=published_ca or None)
        except OSError as error:
            source = self.ca_file or "the cluster"
            raise ConfigurationError(f"the CA from {source} cannot be read: {error}", suggestion="Give PEM.") from error
        return Server.at(self.url or published_url, tls)
