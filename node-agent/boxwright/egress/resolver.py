"""One box's DNS server. It also remembers which names led to which addresses, since rules go by name."""

import asyncio
import contextlib
import time
from collections import OrderedDict
from ipaddress import ip_address

import dns.exception
import dns.message
import dns.name
import dns.opcode
import dns.rcode
import dns.rdataclass
import dns.reversename
import dns.rrset
from dns.rdatatype import AAAA, PTR, A, RdataType, is_metatype

from boxwright.aio.shared import SharedTasks
from boxwright.crds.host_rules import Address
from boxwright.egress.policy import Destination, RefusedError
from boxwright.egress.state import BoxState

LONGEST_QUERY = 1024

_LONGEST_TTL = 5  # A guest that is restored elsewhere soon asks again, and so tells its new relay the names.
_TRUSTED_SECONDS = 30  # For so long after an answer, its name counts as pointing to its addresses.
_RECHECK_SECONDS = 5
_MOST_ADDRESSES = 4096
_MOST_NAMES_AN_ADDRESS = 32
_EDNS_PAYLOAD = 1232


class Resolver:
    def __init__(self, box: BoxState) -> None:
        self._box = box
        self._names: OrderedDict[Address, dict[str, float]] = OrderedDict()  # With the time of each name's answer.
        self._rechecks: SharedTasks[tuple[str, RdataType], None] = SharedTasks()
        self._rechecked: dict[tuple[str, RdataType], float] = {}

    async def answer(self, wire: bytes, *, over_udp: bool) -> bytes | None:
        try:
            query = dns.message.from_wire(wire[:LONGEST_QUERY])
            response = dns.message.make_response(query, recursion_available=True, our_payload=_EDNS_PAYLOAD, pad=0)
        except dns.exception.DNSException:
            return None
        if _is_plain(query):
            await self._fill(response, query.question[0].name, query.question[0].rdtype)
        else:
            response.set_rcode(dns.rcode.NOTIMP)
        room = min(max(query.payload, 512), _EDNS_PAYLOAD) if over_udp else 65535
        return response.to_wire(max_size=room, prefer_truncation=True)

    def names_of(self, address: Address) -> list[str]:
        since = time.monotonic() - _TRUSTED_SECONDS
        return [name for name, answered_at in self._names.get(address, {}).items() if answered_at > since]

    async def recheck(self, destination: Destination) -> None:
        """Look up the allowed names that might point there: a program can keep an address for longer than we do."""
        policy, kind, now = self._box.policy, A if destination.address.version == 4 else AAAA, time.monotonic()
        self._rechecked = {key: at for key, at in self._rechecked.items() if at > now - _RECHECK_SECONDS}
        names = dict.fromkeys((*self._names.get(destination.address, ()), *policy.exact_names()))
        due = [name for name in names if (name, kind) not in self._rechecked]
        if due := [name for name in due if policy.allows_name(name, destination.port)]:
            self._box.lookups.spend(min(len(due), self._box.lookups.per_second))
            await asyncio.gather(*(self._recheck(name, kind) for name in due))

    async def _recheck(self, name: str, kind: RdataType) -> None:
        async def look_up() -> None:
            with contextlib.suppress(dns.exception.DNSException):
                await self._look_up(dns.name.from_text(name), kind)
            self._rechecked[name, kind] = time.monotonic()

        await self._rechecks.run((name, kind), look_up)

    async def _fill(self, response: dns.message.Message, name: dns.name.Name, kind: RdataType) -> None:
        try:
            self._box.policy.check_lookup(_text(name))
            if kind == PTR and not self._may_reverse(name):
                response.set_rcode(dns.rcode.NXDOMAIN)
                return
            found = await self._look_up(name, kind, for_guest=True)
        except RefusedError as refusal:
            self._box.refusals.add(refusal.reason, "dns", _text(name))
            response.set_rcode(dns.rcode.NXDOMAIN)  # Unlike REFUSED, it makes every C library give up at once.
            return
        response.set_rcode(found.rcode() if found else dns.rcode.SERVFAIL)
        response.answer = found.answer if found else []

    async def _look_up(
        self, name: dns.name.Name, kind: RdataType, *, for_guest: bool = False
    ) -> dns.message.Message | None:
        # A query of our own, so that nothing of the guest's goes upstream but the name and type.
        query = dns.message.make_query(name.canonicalize(), kind, use_edns=0, payload=_EDNS_PAYLOAD)
        if not (found := await self._box.upstream.ask(query)):
            return None
        for records in found.answer:
            records.ttl = min(records.ttl, _LONGEST_TTL)
            if records.rdtype in (A, AAAA) and records.rdclass == dns.rdataclass.IN:
                offered = len(records)
                self._sift(records, _text(name))
                if for_guest and len(records) < offered:
                    self._box.refusals.add("ClosedAddress", "dns", _text(name))
        found.answer = [records for records in found.answer if records]
        return found

    def _sift(self, records: dns.rrset.RRset, name: str) -> None:
        for record in list(records):
            if self._box.policy.boundary.admits(address := ip_address(record.address)):
                self._remember(address, name)
            else:
                records.remove(record)  # type: ignore[no-untyped-call]

    def _remember(self, address: Address, name: str) -> None:
        names = self._names.setdefault(address, {})
        self._names.move_to_end(address)
        names.pop(name, None)
        names[name] = time.monotonic()
        if len(names) > _MOST_NAMES_AN_ADDRESS:
            del names[next(iter(names))]
        if len(self._names) > _MOST_ADDRESSES:
            self._names.popitem(last=False)

    def _may_reverse(self, name: dns.name.Name) -> bool:
        """The names of closed addresses would map the cluster."""
        try:
            return self._box.policy.boundary.admits(ip_address(dns.reversename.to_address(name)))
        except (dns.exception.DNSException, ValueError):
            return not _text(name).endswith(".arpa")


def _is_plain(query: dns.message.Message) -> bool:
    if query.opcode() != dns.opcode.QUERY or len(query.question) != 1:
        return False
    return query.question[0].rdclass == dns.rdataclass.IN and not is_metatype(query.question[0].rdtype)


def _text(name: dns.name.Name) -> str:
    """A dot inside a label is spelled as a number, or `a\\.example.org` would pass for a name below example.org."""
    return name.to_text(omit_final_dot=True).lower().replace("\\\\", "\\092").replace("\\.", "\\046")
