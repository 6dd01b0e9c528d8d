"""Has a browser trust the CAs that were added to the box. Browsers read NSS's database, and not the system's bundle."""

import asyncio
import hashlib
import re
from pathlib import Path

_ANCHORS = Path("/usr/local/share/ca-certificates")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)
_NICKNAME = re.compile(r"boxwright-[0-9a-f]{32}")


class Trust:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = asyncio.Lock()
        self._held: set[str] | None = None

    async def update(self) -> None:
        """A box gets its CA after the browser has started, and may get it at any later time."""
        async with self._lock:
            if self._held is None:
                self._held = await self._open()
            wanted = {f"boxwright-{hashlib.sha256(pem).hexdigest()[:32]}": pem for pem in _anchors()}
            for name in self._held - wanted.keys():
                await self._certutil("-D", "-n", name)
            for name in wanted.keys() - self._held:
                await self._certutil("-A", "-n", name, "-t", "C,,", "-a", stdin=wanted[name])
            self._held = set(wanted)

    async def _open(self) -> set[str]:
        if not (self._folder / "cert9.db").exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            await self._certutil("-N", "--empty-password")
            return set()
        return set(_NICKNAME.findall(await self._certutil("-L")))

    async def _certutil(self, *arguments: str, stdin: bytes = b"") -> str:
        """It explains a damaged certificate in the server's log, and the others still count."""
        command, pipe = ("certutil", "-d", f"sql:{self._folder}", *arguments), asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
        return (await process.communicate(stdin))[0].decode(errors="replace")


def _anchors() -> list[bytes]:
    found = []
    for path in _ANCHORS.rglob("*.crt"):
        try:
            found += _CERTIFICATE.findall(path.read_bytes())
        except OSError:
            continue
    return found
