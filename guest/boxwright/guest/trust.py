"""Makes the programs of any image trust further CAs, and keeps the roots that the image came with."""

import glob
import os
import re
from collections.abc import Mapping
from pathlib import Path

from boxwright.linux.files import replace_durably

# Debian, Ubuntu, Alpine and Arch; Fedora and its kin; SUSE.
_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem")
# Installing a package can rebuild the bundle. It is rebuilt from these folders, among others.
_ANCHOR = "/usr/local/share/ca-certificates/boxwright.crt"
_OTHER_ANCHORS = ("/etc/pki/ca-trust/source/anchors/boxwright.crt", "/etc/pki/trust/anchors/boxwright.crt")
# In an image with no bundle, Python's libraries would lose their own roots to the variables below.
_PYTHON_ROOTS = (
    "/usr/local/lib/python3*/*-packages/**/certifi/cacert.pem",
    "/usr/lib/python3*/*-packages/**/certifi/cacert.pem",
    "/opt/*/lib/python3*/*-packages/**/certifi/cacert.pem",
)
_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "AWS_CA_BUNDLE",
)
_BEGIN, _END = b"\n# Added by Boxwright\n", b"\n# End of what Boxwright added\n"
_ADDED = re.compile(re.escape(_BEGIN) + b".*?" + re.escape(_END), re.DOTALL)


def trust(certificates: str, env: Mapping[str, str]) -> dict[str, str]:
    """Put these PEM certificates in place of those of the last call, and return the variables that commands need.

    Call this inside the workload, with its root writable. A file that `env` already names is added to, and stays named.
    """
    pem = certificates.encode()
    for anchor in (_ANCHOR, *(path for path in _OTHER_ANCHORS if os.path.isdir(os.path.dirname(path)))):
        _write(anchor, pem)
    bundle = next(filter(os.path.isfile, _BUNDLES), None) or _make_bundle()
    defaults = dict.fromkeys(_BUNDLE_VARIABLES, bundle) | {"NODE_EXTRA_CA_CERTS": _ANCHOR}
    variables = {name: env.get(name) or path for name, path in defaults.items()}
    for path in filter(os.path.isfile, {bundle, *variables.values()} - {_ANCHOR}):
        _write(path, _ADDED.sub(b"", Path(path).read_bytes()) + _BEGIN + pem + _END)
    return variables


def _make_bundle() -> str:
    found = (path for pattern in _PYTHON_ROOTS for path in glob.iglob(pattern, recursive=True))
    roots = next(filter(os.path.isfile, found), None)
    _write(_BUNDLES[0], Path(roots).read_bytes() if roots else b"")
    return _BUNDLES[0]


def _write(path: str, content: bytes) -> None:
    target = Path(os.path.realpath(path))
    if not target.is_file() or target.read_bytes() != content:
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_durably(target, content)
