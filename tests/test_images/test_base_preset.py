import asyncio
import subprocess

import pytest

from boxwright.crds.box import ResolvedImage
from boxwright.crds.image_source import ImageSource
from boxwright.local.base_image import ensure_base_image
from boxwright.local.home import default_cache
from boxwright.registry.lookup import look_up


@pytest.mark.timeout(3600)  # With a cold cache, it first builds the image.
async def test_the_base_image_has_its_tools_and_nothing_of_this_host(store, mount):
    source = ImageSource(layout=ensure_base_image(default_cache()))
    digest = (await look_up(source, "latest")).digest
    image = ResolvedImage(reference="base", repository="local.test/base", digest=digest, manifest_digest=digest)
    stored = await store.ensure(image, lambda: asyncio.sleep(0, source))
    root = mount(stored)
    script = "id -un; sudo -n id -u; python -c 'print(6 * 7)'; which bash python3 pip git curl | wc -l"
    command = ["unshare", "--net", "chroot", "--userspec=1000:1000", root, "bash", "-ec", script]
    environment = dict(entry.split("=", 1) for entry in stored.config.env)
    assert subprocess.run(command, env=environment, capture_output=True).stdout.split() == [b"user", b"0", b"42", b"5"]
    assert (stored.config.entrypoint, stored.config.cmd) == ([], [])
    assert (root / "home/user").stat().st_uid == 1000
    assert (root / "etc/ssl/certs/ca-certificates.crt").exists()
    sources = subprocess.check_output(["chroot", root, "apt-get", "indextargets", "--no-release-info"], text=True)
    assert {"Release: trixie", "Release: trixie-security", "Component: main"} <= set(sources.splitlines())
    unwanted = ["usr/lib/python3*/EXTERNALLY-MANAGED", "etc/resolv.conf", "etc/apt/sources.list", "etc/apt/*/99*"]
    assert [path for pattern in unwanted for path in root.glob(pattern)] == []
