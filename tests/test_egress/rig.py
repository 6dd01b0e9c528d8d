"""A node's `Egress` in an isolated world, with network namespaces in place of VMs."""

import asyncio
import json
import os
import socket
import sys
import uuid
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import dns.message
import dns.query

from boxwright.crds.network import EgressSpec, NetworkSpec, ResolvedSecret, ResolvedSecrets
from boxwright.guest.link import hand_to_workload
from boxwright.node.network import TAP, Egress, stop_workers
from boxwright.node.network.namespace import route_to_relay
from boxwright.protocol import link
from tests.support.network import DEADLINE_SECONDS, BackgroundLoop, Namespace

_TRUST = """
import json, os, sys
from boxwright.guest.trust import trust
print(json.dumps(trust(sys.stdin.read(), os.environ)))
"""


class Node:
    def __init__(self, world, state, **settings):
        self.world = world
        self.state = state
        self.refusals = Counter()
        self.start_agent(**settings)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop_agent()
        asyncio.run(stop_workers(self.state))
        assert [log.read_text() for log in self.state.glob("egress/*.log") if log.stat().st_size] == []

    def start_agent(self, **settings):
        self.agent = BackgroundLoop(self.world.node)
        self.egress = Egress(self.state, self.world.settings(**{"workers": 1, **settings}), self._note)
        self.agent.start(self.egress.run())

    def stop_agent(self):
        self.agent.__exit__()

    def worker_pids(self):
        return [int(record.read_text().split()[0]) for record in sorted(self.state.glob("egress/*.process"))]

    def _note(self, uid, refusals):
        self.refusals.update({(uid, each.reason, each.protocol, each.target): each.count for each in refusals})


class Box:
    """`vmm` is the VMM's namespace and `guest` the workload's. A veth pair stands in for the tap and the VMM."""

    def __init__(self, node, *, plug=None):
        self.node = node
        self.uid = str(uuid.uuid4())
        self._stack = ExitStack()
        self.vmm, self.guest = self._stack.enter_context(Namespace()), self._stack.enter_context(Namespace())
        with Namespace() as guest_agent:
            (plug or _plug_veth)(self.vmm, guest_agent)
            with guest_agent.inside():
                hand_to_workload(self.guest.pidfd)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def apply(self, *allow, mode=None, secrets=None, seed="5e" * 32, **fields):
        """`secrets` has a value and its hosts for each variable, and `fields` what else they all have."""
        egress = EgressSpec(mode=mode or ("AllowList" if allow else "Public"), allow=allow)
        entries = [
            ResolvedSecret(env=env, value=value, hosts=hosts, **fields)
            for env, (value, *hosts) in (secrets or {}).items()
        ]
        resolved = ResolvedSecrets(secrets=entries, authority_seed=seed) if entries else None
        applying = self.node.egress.apply(self.uid, self.vmm.pidfd, NetworkSpec(egress=egress), resolved)
        self.told = self.node.agent.call(applying)
        self.guest.env |= self.told.env
        return self

    def furnish(self, folder):
        """Give the guest an /etc and /usr/local/share of its own, for real programs to run with."""
        for number, path in enumerate(("/etc", "/usr/local/share")):
            upper, work = folder / f"upper{number}", folder / f"work{number}"
            os.makedirs(upper), os.makedirs(work)
            self.guest.run(
                "mount", "-t", "overlay", "overlay", f"-olowerdir={path},upperdir={upper},workdir={work}", path
            )
        self.guest.run("sh", "-c", "rm -f /etc/resolv.conf; cat >/etc/resolv.conf", input=link.RESOLV_CONF)
        self.guest.env["HOME"] = str(folder)
        return self

    def trust(self):
        self.guest.env |= json.loads(self.guest.run(sys.executable, "-c", _TRUST, input=self.told.certificates).stdout)
        return self

    def ask(self, name, kind="A", *, over=dns.query.udp):
        with self.guest.inside():
            return over(dns.message.make_query(name, kind), link.RESOLVER, timeout=DEADLINE_SECONDS)

    def look_up(self, name, kind="A", **options):
        return sorted(record.address for records in self.ask(name, kind, **options).answer for record in records)

    def reaches(self, address, port):
        try:
            self.guest.connect(address, port).close()
        except ConnectionRefusedError:
            return False
        return True

    def udp(self, address, port):
        return self.guest.connect(address, port, socket.SOCK_DGRAM)

    def refusals(self):
        return {key[1:]: count for key, count in list(self.node.refusals.items()) if key[0] == self.uid}


def _plug_veth(vmm, guest_agent):
    vmm.ip(f"link add {TAP} type veth peer name nic address {link.GUEST_MAC} netns {guest_agent.pid}")
    with vmm.inside():
        route_to_relay()


def open_files(pid):
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def was_contacted(listener):
    listener.setblocking(False)
    try:
        listener.accept()[0].close() if listener.type == socket.SOCK_STREAM else listener.recv(1)
    except BlockingIOError:
        return False
    finally:
        listener.settimeout(DEADLINE_SECONDS)
    return True


def port_of(listener):
    return listener.getsockname()[1]


def read_to_end(stream):
    return b"".join(iter(lambda: stream.recv(1 << 20), b""))
