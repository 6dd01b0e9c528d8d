"""Small container images, written as OCI layouts from a terse description.

image = Image([busybox(), [file("etc/motd", "hi"), whiteout("bin/vi")]], env=["A=b"], user="user")
layout = write_layout(tmp_path / "layout", image)
"""

import functools
import gzip
import hashlib
import io
import json
import posixpath
import struct
import subprocess
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

from boxwright.registry.manifests import HOST_ARCHITECTURE

MTIME = 1_600_000_000

OCI_TYPES = {
    "index": "application/vnd.oci.image.index.v1+json",
    "manifest": "application/vnd.oci.image.manifest.v1+json",
    "config": "application/vnd.oci.image.config.v1+json",
    "plain": "application/vnd.oci.image.layer.v1.tar",
    "gzip": "application/vnd.oci.image.layer.v1.tar+gzip",
    "zstd": "application/vnd.oci.image.layer.v1.tar+zstd",
}
DOCKER_TYPES = {
    "index": "application/vnd.docker.distribution.manifest.list.v2+json",
    "manifest": "application/vnd.docker.distribution.manifest.v2+json",
    "config": "application/vnd.docker.container.image.v1+json",
    "gzip": "application/vnd.docker.image.rootfs.diff.tar.gzip",
}
COMPRESSORS = {
    "plain": lambda data: data,
    "gzip": lambda data: gzip.compress(data, compresslevel=1, mtime=0),
    "zstd": lambda data: subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout,
}


def _entry(path, kind, content=b"", *, mode, owner=(0, 0), mtime=MTIME, xattrs=None, target=""):
    info = tarfile.TarInfo(path)
    info.type, info.size, info.mode, info.mtime, info.linkname = kind, len(content), mode, mtime, target
    info.uid, info.gid = owner
    for name, value in (xattrs or {}).items():
        info.pax_headers[f"SCHILY.xattr.{name}"] = value.decode(errors="surrogateescape")
    return info, content


def file(path, content=b"", *, mode=0o644, **attributes):
    """Like every entry, it also takes `owner=(uid, gid)`, `mtime` and `xattrs={name: bytes}`."""
    data = content.encode() if isinstance(content, str) else content
    return _entry(path, tarfile.REGTYPE, data, mode=mode, **attributes)


def directory(path, *, mode=0o755, **attributes):
    return _entry(path, tarfile.DIRTYPE, mode=mode, **attributes)


def symlink(path, target, **attributes):
    return _entry(path, tarfile.SYMTYPE, mode=0o777, target=target, **attributes)


def hard_link(path, target, *, mode=0o644, **attributes):
    return _entry(path, tarfile.LNKTYPE, mode=mode, target=target, **attributes)


def fifo(path, *, mode=0o644, **attributes):
    return _entry(path, tarfile.FIFOTYPE, mode=mode, **attributes)


def char_device(path, major, minor, *, mode=0o666, **attributes):
    info, content = _entry(path, tarfile.CHRTYPE, mode=mode, **attributes)
    info.devmajor, info.devminor = major, minor
    return info, content


def whiteout(path):
    """Deletes `path` from the layers below."""
    folder, name = posixpath.split(path)
    return file(posixpath.join(folder, f".wh.{name}"))


def opaque(folder):
    """Hides all that the layers below have in `folder`."""
    return file(posixpath.join(folder, ".wh..wh..opq"))


def capabilities(*numbers):
    """The `xattrs` that `setcap …=ep` gives a file. CAP_NET_RAW, say, is 13."""
    bits = sum(1 << number for number in numbers)
    return {"security.capability": struct.pack("<5I", 0x02000001, bits & 0xFFFFFFFF, 0, bits >> 32, 0)}


@functools.cache
def busybox():
    """A layer with a static BusyBox and its applets in /bin, the users root and `user` (1000), and /tmp."""
    applets = subprocess.run(["busybox", "--list"], capture_output=True, text=True, check=True).stdout.split()
    return (
        *map(directory, ["bin", "etc", "home"]),
        directory("home/user", owner=(1000, 1000)),
        directory("root", mode=0o700),
        directory("tmp", mode=0o1777),
        file("bin/busybox", Path("/bin/busybox").read_bytes(), mode=0o755),
        *(symlink(f"bin/{applet}", "busybox") for applet in applets if applet != "busybox"),
        file("etc/passwd", "root:x:0:0:root:/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n"),
        file("etc/group", "root:x:0:\nuser:x:1000:\n"),
    )


@dataclass
class Image:
    layers: list = field(default_factory=list)  # Each is a list of entries, lowest layer first.
    env: list | None = None
    user: str | None = None
    working_dir: str | None = None
    entrypoint: list | None = None
    cmd: list | None = None
    architecture: str = HOST_ARCHITECTURE
    os: str = "linux"
    compression: str = "gzip"  # Or zstd, or plain.


@dataclass(frozen=True)
class Layout:
    folder: Path
    digest: str  # Of what the tag points at: the index, or the only manifest.
    manifests: dict  # Architecture to manifest digest.

    def blob(self, digest):
        return self.folder / "blobs" / digest.replace(":", "/")


def write_layout(folder, *images, tag="latest", docker=False):
    """Several images make a multi-platform index. `docker` uses the media types of Docker's schema 2."""
    types = DOCKER_TYPES if docker else OCI_TYPES
    (folder / "blobs/sha256").mkdir(parents=True, exist_ok=True)

    def add(kind, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        (folder / "blobs" / _digest(data).replace(":", "/")).write_bytes(data)
        return {"mediaType": types[kind], "digest": _digest(data), "size": len(data)}

    def add_document(kind, **fields):
        return add(kind, {"schemaVersion": 2, "mediaType": types[kind], **fields})

    def add_image(image):
        archives = [_archive(entries) for entries in image.layers]
        target = {"architecture": image.architecture, "os": image.os}
        settings = {
            "Env": image.env,
            "User": image.user,
            "WorkingDir": image.working_dir,
            "Entrypoint": image.entrypoint,
            "Cmd": image.cmd,
        }
        rootfs = {"type": "layers", "diff_ids": [_digest(archive) for archive in archives]}
        config = add("config", {**target, "config": settings, "rootfs": rootfs})
        layers = [add(image.compression, COMPRESSORS[image.compression](archive)) for archive in archives]
        return {**add_document("manifest", config=config, layers=layers), "platform": target}

    manifests = [add_image(image) for image in images]
    top = manifests[0] if len(manifests) == 1 else add_document("index", manifests=manifests)
    tagged = {**top, "annotations": {"org.opencontainers.image.ref.name": tag}}
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [tagged]}))
    (folder / "oci-layout").write_text(json.dumps({"imageLayoutVersion": "1.0.0"}))
    return Layout(folder, top["digest"], {entry["platform"]["architecture"]: entry["digest"] for entry in manifests})


def _archive(entries):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"
