"""The parts of the guest kit that come from Debian's packages."""

import lzma
import shutil
import struct
import subprocess
from pathlib import Path

from boxwright.node.architecture import HOST
from boxwright.protocol.containers import MODPROBE
from boxwright.protocol.volumes import NFS_DRIVERS

SUITE = "trixie"
PYTHON_LIBRARY = "usr/lib/python3.13"

_PACKAGES = f"busybox-static,python3-minimal,libpython3.13-stdlib,linux-image-cloud-{HOST.debian}"
_DRIVERS = (
    "virtio_blk",
    "virtio_net",
    "virtio_pmem",
    "nd_pmem",
    "virtio_rng",
    "vmw_vsock_virtio_transport",
    "erofs",
    "overlay",
    "tun",
    "fuse",
)
# The kernel of a privileged box loads these when a container engine first needs them.
_CONTAINER_DRIVERS = (
    *("veth", "bridge", "br_netfilter", "dummy", "macvlan", "ipvlan", "vxlan", "loop", "binfmt_misc"),
    *("nf_tables", "nft_compat", "nft_chain_nat", "nft_nat", "nft_masq", "nft_redir", "nft_ct", "nft_limit"),
    *("nft_fib_inet", "nft_reject_inet", "nf_conntrack_netlink", "xfrm_user", "ip_set_hash_net", "xt_set"),
    *("iptable_filter", "iptable_nat", "iptable_raw", "ip6table_filter", "ip6table_nat", "ip6table_raw", "ipt_REJECT"),
    *("xt_MASQUERADE", "xt_addrtype", "xt_comment", "xt_conntrack", "xt_mark", "xt_multiport", "xt_nat", "xt_tcpudp"),
)
_SYSTEM_FILES = ("usr/bin/busybox", "usr/bin/python3", "usr/bin/python3.13", *HOST.libraries)
_ARM64_IMAGE = b"ARM\x64"


class KitError(Exception):
    pass


def run(*command: str | Path, stdin: bytes = b"", cwd: Path | None = None) -> bytes:
    result = subprocess.run(command, input=stdin, cwd=cwd, capture_output=True)
    if result.returncode:
        raise KitError(f"{command[0]} failed while building the guest kit: {result.stderr.decode()[-2000:]}")
    return result.stdout


def collect(folder: Path) -> None:
    """Fill `folder` with `vmlinux`, `modules/` named in their load order, and `system/`."""
    packages = folder / "packages"
    run("mmdebstrap", "--variant=extract", f"--architectures={HOST.debian}", f"--include={_PACKAGES}", SUITE, packages)
    for name, target in (("lib", "usr/lib"), ("lib64", "usr/lib64")):
        (packages / name).unlink(missing_ok=True)
        (packages / name).symlink_to(target)

    (compressed,) = packages.glob("boot/vmlinuz-*")
    (folder / "vmlinux").write_bytes(_unpack_kernel(compressed.read_bytes()))
    release = compressed.name.removeprefix("vmlinuz-")
    run("depmod", "--basedir", packages, release)
    _copy_drivers(packages, release, _DRIVERS, folder / "modules")

    system = folder / "system"
    for name in ("dev", "proc", "run", "sys"):
        (system / name).mkdir(parents=True)
    run("cp", "--archive", "--parents", "lib", "lib64", PYTHON_LIBRARY, *_SYSTEM_FILES, system, cwd=packages)
    compile_python(system, PYTHON_LIBRARY)
    _copy_drivers(packages, release, ("nfsv3",), system / NFS_DRIVERS)
    _offer_drivers(packages, release, _CONTAINER_DRIVERS, system)
    shutil.rmtree(packages)


def compile_python(system: Path, folder: str) -> None:
    options = ("-q", "-f", "--invalidation-mode=unchecked-hash")
    run("chroot", system, "/usr/bin/python3", "-I", "-B", "-m", "compileall", *options, f"/{folder}")


def _unpack_kernel(image: bytes) -> bytes:
    """The ELF file inside a bzImage. A VMM starts that directly, and the guest need not decompress itself."""
    if image.startswith(_ARM64_IMAGE, 0x38):  # That is not compressed to begin with.
        return image
    offset, length = struct.unpack_from("<II", image, 0x248)
    start = (image[0x1F1] + 1) * 512 + offset
    return run("zstd", "--decompress", stdin=image[start : start + length - 4])


def _copy_drivers(packages: Path, release: str, drivers: tuple[str, ...], target: Path) -> None:
    target.mkdir()
    for number, module in enumerate(_modules_for(packages, release, drivers)):
        (target / f"{number:02}-{module.stem}").write_bytes(lzma.decompress(module.read_bytes()))


def _offer_drivers(packages: Path, release: str, drivers: tuple[str, ...], system: Path) -> None:
    """Lay them out for BusyBox's modprobe."""
    (target := system / "lib/modules" / release).mkdir(parents=True)
    for module in _modules_for(packages, release, drivers):
        (target / module.stem).write_bytes(lzma.decompress(module.read_bytes()))
    run("depmod", "--basedir", system, release)
    (system / MODPROBE).parent.mkdir(parents=True, exist_ok=True)
    (system / MODPROBE).symlink_to("/usr/bin/busybox")


def _modules_for(packages: Path, release: str, drivers: tuple[str, ...]) -> list[Path]:
    """With those that they depend on, in load order."""
    options = ("--config=/dev/null", "--dirname", packages, "--set-version", release, "--all", "--show-depends")
    steps = (line.split(maxsplit=1) for line in run("modprobe", *options, *drivers).decode().splitlines())
    return list(dict.fromkeys(Path(path.strip()) for action, path in steps if action == "insmod"))
