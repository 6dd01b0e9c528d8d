"""Reads a kubeconfig as kubectl does. The official client would make the SDK many times larger and slower to load."""

import base64
import json
import os
import ssl
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from boxwright.sdk.errors import ConfigurationError
from boxwright.sdk.transport.server import Server

Entry = dict[str, Any]
_SECTIONS = ("cluster", "user", "context")
_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_UNSUPPORTED = ("auth-provider", "username", "as", "as-groups", "as-uid")
_POD_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_HOW_TO_CONNECT = "Set KUBECONFIG, or BOXWRIGHT_URL and BOXWRIGHT_API_KEY. `boxwright env` prints a local cluster's."


@dataclass(frozen=True, repr=False)
class Context:
    name: str | None
    cluster: Entry
    user: Entry
    namespace: str

    def log_in(self) -> tuple[Server, dict[str, str]]:
        """The API server, and the headers for it. Files are read and the plugin is run anew, so nothing is stale."""
        try:
            user = self.user | (self._run_plugin() if "exec" in self.user else {})
            token = Path(user["tokenFile"]).read_text().strip() if "tokenFile" in user else user.get("token")
            names = {"tls_name": self.cluster.get("tls-server-name"), "proxy": self.cluster.get("proxy-url")}
            server = Server.at(self.cluster["server"], self._tls(user), **names)
        except KeyError as error:
            raise _unusable(f"it or its plugin's answer lacks the field {error}") from error
        except (OSError, ValueError) as error:
            raise _unusable(f"its credentials cannot be loaded: {error}") from error
        # Like kubectl, which sends no credential in the clear.
        return server, {"Authorization": f"Bearer {token}"} if token and server.tls else {}

    def _tls(self, user: Entry) -> ssl.SSLContext:
        authority = _content(self.cluster, "certificate-authority")
        tls = ssl.create_default_context(cadata=authority.decode() or None)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Many clusters' CAs lack the extensions that this asks for.
        if self.cluster.get("insecure-skip-tls-verify"):
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        if certificate := _content(user, "client-certificate"):
            with tempfile.NamedTemporaryFile(buffering=0) as file:  # ssl reads a key only from a file.
                file.write(certificate + b"\n" + _content(user, "client-key"))
                tls.load_cert_chain(file.name)
        return tls

    def _run_plugin(self) -> Entry:
        plugin = self.user["exec"]
        interactive = plugin.get("interactiveMode") != "Never" and bool(sys.stdin) and sys.stdin.isatty()
        spec: Entry = {"interactive": interactive}
        if plugin.get("provideClusterInfo"):
            authority = base64.b64encode(_content(self.cluster, "certificate-authority")).decode()
            spec["cluster"] = {"server": self.cluster["server"], "certificate-authority-data": authority}
        info = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
        variables = {each["name"]: each["value"] for each in plugin.get("env") or []}
        try:
            answer = subprocess.run(
                [plugin["command"], *(plugin.get("args") or [])],
                env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(info)},
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
            )
        except OSError as error:
            raise _unusable(f"its plugin cannot start: {error}", plugin.get("installHint")) from error
        if answer.returncode:
            raise _unusable(f"its plugin {plugin['command']} exited with code {answer.returncode}")
        status = json.loads(answer.stdout)["status"]
        pems = {"client-certificate-data": "clientCertificateData", "client-key-data": "clientKeyData"}
        found = {field: base64.b64encode(status[name].encode()) for field, name in pems.items() if status.get(name)}
        return {"token": status.get("token"), **found}


def find_files(file: str | os.PathLike[str] | None) -> list[Path]:
    """`file`, the files in KUBECONFIG, or ~/.kube/config. There are none in a pod that has only its ServiceAccount."""
    listed = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
    wanted = [Path(file)] if file else [Path(each) for each in listed.split(os.pathsep) if each]
    files = [path.absolute() for path in wanted if path.exists()]
    in_pod = not file and "KUBERNETES_SERVICE_HOST" in os.environ and _POD_ACCOUNT.exists()
    if not files and not in_pod:
        raise ConfigurationError(f"there is no kubeconfig at {file or listed}", suggestion=_HOW_TO_CONNECT)
    return files


def load_context(files: list[Path], name: str | None) -> Context:
    if not files and not name:
        return _pod_context()
    entries: dict[tuple[str, str], Entry] = {}
    for path in files:  # The first file to name a thing wins.
        current, found = _read(path)
        name, entries = name or current, found | entries

    def entry(section: str, name: str | None) -> Entry:
        if not name or (section, name) not in entries:
            raise _unusable(f"it has no {section} named {name!r}" if name else f"it names no current {section}")
        return entries[section, name]

    context = entry("context", name)
    user = entry("user", context.get("user"))
    if unsupported := [field for field in _UNSUPPORTED if user.get(field)]:
        raise _unusable(f"{unsupported[0]!r} is not supported", "Use a token, a client certificate or an exec plugin.")
    return Context(name, entry("cluster", context.get("cluster")), user, context.get("namespace") or "default")


def _read(path: Path) -> tuple[str | None, dict[tuple[str, str], Entry]]:
    try:
        config = yaml.safe_load(path.read_bytes()) or {}
        entries = {
            (section, each["name"]): _anchored(each[section] or {}, path.parent)
            for section in _SECTIONS
            for each in config.get(f"{section}s") or []
        }
    except OSError as error:
        raise _unusable(str(error)) from error
    except (yaml.YAMLError, AttributeError, KeyError, TypeError):
        raise _unusable(f"{path} is malformed") from None  # The parser's message would quote a credential.
    return config.get("current-context"), entries


def _anchored(entry: Entry, folder: Path) -> Entry:
    """Relative paths count from the kubeconfig's folder."""
    entry = {field: folder / value if field in _FILE_FIELDS else value for field, value in entry.items() if value}
    if "/" in entry.get("exec", {}).get("command", ""):
        entry["exec"]["command"] = str(folder / entry["exec"]["command"])
    return entry


def _pod_context() -> Context:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": _POD_ACCOUNT / "ca.crt"}
    return Context(
        None, cluster, {"tokenFile": _POD_ACCOUNT / "token"}, (_POD_ACCOUNT / "namespace").read_text().strip()
    )


def _content(entry: Entry, field: str) -> bytes:
    if inline := entry.get(f"{field}-data"):
        return base64.b64decode(inline)
    return Path(entry[field]).read_bytes() if field in entry else b""


def _unusable(reason: str, suggestion: str | None = None) -> ConfigurationError:
    suggestion = suggestion or "Check that `kubectl get boxes` works."
    return ConfigurationError(f"the kubeconfig cannot be used: {reason}", suggestion=suggestion)
