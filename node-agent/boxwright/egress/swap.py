"""Placeholders, and their exchange for secret values in the headers of one request and its response."""

import base64
import binascii
import hashlib
import re
from collections.abc import Iterable
from urllib.parse import quote_from_bytes

from boxwright.crds.host_rules import parse_name_rule
from boxwright.crds.network import ResolvedSecrets

Headers = list[tuple[bytes, bytes]]

_PREFIX = "boxwright-secret-"


def placeholder(variable: str) -> str:
    """The same in every box, so that it holds in a fork. It is no secret: it stands for a value only in its own box."""
    return _PREFIX + hashlib.sha256(variable.encode()).hexdigest()[:32]


class Secrets:
    def __init__(self, resolved: ResolvedSecrets | None) -> None:
        self.authority_seed = resolved.authority_seed if resolved else ""
        self._entries = [
            (parse_name_rule(host), (secret.placeholder or placeholder(secret.env)).encode(), secret)
            for secret in (resolved.secrets if resolved else ())
            for host in secret.hosts
        ]

    def may_use_port(self, port: int) -> bool:
        return any(rule.port in (None, port) for rule, _, _ in self._entries)

    def may_use_host(self, name: str, port: int) -> bool:
        return any(rule.covers(name, port) for rule, _, _ in self._entries)

    def for_host(self, name: str, port: int) -> dict[bytes, bytes]:
        """The values that may go there, by placeholder."""
        return {
            stand_in: secret.value.encode()
            for rule, stand_in, secret in self._entries
            if rule.covers(name, port) and not secret.only_in_header
        }

    def with_headers(self, headers: Iterable[tuple[bytes, bytes]], name: str, port: int) -> Headers:
        """Adds those that go there unasked, as a guest would have written them."""
        ours = {}
        for rule, stand_in, secret in self._entries:
            if (header := secret.header) and rule.covers(name, port):
                value = secret.value.encode() if secret.only_in_header else stand_in
                text = header.prefix.encode() + value + header.suffix.encode()
                ours[header.name.lower().encode()] = header.name.encode(), text
        return [*(each for each in headers if each[0].lower() not in ours), *ours.values()]


class Swap:
    def __init__(self, values: dict[bytes, bytes]) -> None:
        self._values = values
        self._placeholders = re.compile(b"|".join(map(re.escape, sorted(values, key=len, reverse=True))))
        self._masks = {
            spelling: stand_in
            for stand_in, value in values.items()
            for spelling in (value, quote_from_bytes(value, safe="").encode())
        }

    def reveal(self, headers: Iterable[tuple[bytes, bytes]]) -> Headers:
        return [(name, self._reveal(text)) for name, text in headers]

    def conceal(self, headers: Iterable[tuple[bytes, bytes]]) -> Headers:
        return [(self.mask(name), self.mask(text)) for name, text in headers]

    def mask(self, text: bytes) -> bytes:
        """In any case, since servers change that of what they take for a header's name, as in a CORS request."""
        lowered = text.lower()
        # Longest first, since one value may hold another.
        for spelling in sorted((each for each in self._masks if each.lower() in lowered), key=len, reverse=True):
            text = self._masks[spelling].join(re.split(re.escape(spelling), text, flags=re.IGNORECASE))
        return text

    def _reveal(self, text: bytes) -> bytes:
        if text[:6].lower() != b"basic ":
            return self._substitute(text)
        given = text[6:].strip()
        try:
            login = base64.b64decode(given, validate=True)
        except binascii.Error:  # The secret may be the whole encoded login.
            return self._substitute(text)
        if (real := self._substitute(login)) == login:
            return text
        encoded = base64.b64encode(real)
        self._masks[encoded.rstrip(b"=")] = given.rstrip(b"=")
        return text[:6] + encoded

    def _substitute(self, text: bytes) -> bytes:
        return self._placeholders.sub(lambda found: self._values.get(found[0], found[0]), text)
