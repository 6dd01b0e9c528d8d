"""The Kubernetes programs, from conda-forge."""

import asyncio
import hashlib
import tempfile
from pathlib import Path

from boxwright.linux.files import build_once
from boxwright.local.errors import LocalClusterError

PACKAGES = ("etcd=3.4", "kubernetes-client=1.34.3", "kubernetes-helm=3", "kubernetes-server=1.34.3")
PROGRAMS = ("etcd", "helm", "kube-apiserver", "kube-controller-manager", "kubectl")


def programs_folder(cache: Path) -> Path:
    version = hashlib.sha256(" ".join(PACKAGES + PROGRAMS).encode()).hexdigest()[:12]
    return cache / "kubernetes" / version


def ensure_programs(cache: Path) -> Path:
    """Return a folder that holds PROGRAMS and nothing else, so that it is safe to put on a user's PATH."""
    return build_once(programs_folder(cache), _download)


def _download(folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        prefix = Path(scratch, "prefix")
        try:
            asyncio.run(_install(prefix, downloads=Path(scratch, "downloads")))
        except Exception as error:  # rattler's errors have no common base
            raise LocalClusterError(f"Cannot get the Kubernetes programs from conda-forge: {error}") from error
        # They are Go programs, which need nothing else of the environment.
        for name in PROGRAMS:
            (prefix / "bin" / name).rename(folder / name)


async def _install(prefix: Path, downloads: Path) -> None:
    import rattler  # Slow to load, and of no use once the cache is warm.

    records = await rattler.solve(
        ["conda-forge"],
        PACKAGES,
        gateway=rattler.Gateway(cache_dir=downloads),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads, execute_link_scripts=False, show_progress=False)
