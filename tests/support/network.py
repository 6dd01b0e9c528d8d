"""A small internet with no route out: a node's network namespace, and beyond it one with every outside address.

Whatever is started inside `world.node.inside()`, such as a node agent, sees that world and nothing of the host's.
"""

import asyncio
import os
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager

import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

from boxwright.crds.network_settings import NetworkSettings
from boxwright.linux import namespaces

NODE_ADDRESS, NODE_SECOND_ADDRESS, NODE_IPV6 = "198.51.100.1", "198.51.100.9", "2001:db8:1::1"
RESOLVER = "198.51.100.2"
UPLINK_MTU = 1450
DEADLINE_SECONDS = 120

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Namespace:
    """Network and mount namespaces, which end with the process that holds them."""

    def __init__(self):
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        self._holder.stdin.write(b".")
        assert self._holder.stdout.read(1) == b".", "cannot make a network namespace"
        self.pid = self._holder.pid
        self.pidfd = os.pidfd_open(self.pid)
        self.env = {"PATH": _PATH}
        self.ip("link set lo up")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._holder.returncode is None:
            self._holder.communicate()
            os.close(self.pidfd)

    def inside(self):
        """Sockets, threads and processes that are made meanwhile belong to this network."""
        return namespaces.visit_network(self.pidfd)

    def run(self, *command, input=None, check=True, env=None):
        entered = ["nsenter", f"--target={self.pid}", "--net", "--mount", *command]
        options = {"capture_output": True, "text": True, "timeout": DEADLINE_SECONDS}
        result = subprocess.run(entered, input=input, env=self.env | (env or {}), **options)
        assert not check or result.returncode == 0, f"{command}: {result.stdout}{result.stderr}"
        return result

    def ip(self, *commands):
        self.run("ip", "-batch", "-", input="\n".join(commands))

    def new_socket(self, address, kind=socket.SOCK_STREAM):
        with self.inside():
            made = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
        made.settimeout(DEADLINE_SECONDS)
        return made

    def connect(self, address, port, kind=socket.SOCK_STREAM):
        made = self.new_socket(address, kind)
        try:
            made.connect((address, port))
        except OSError:
            made.close()
            raise
        return made

    def listen(self, address, port=0, kind=socket.SOCK_STREAM):
        made = self.new_socket(address, kind)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        made.setsockopt(socket.IPPROTO_IP, socket.IP_TRANSPARENT, 1)
        made.bind((address, port))
        if kind == socket.SOCK_STREAM:
            made.listen(4096)
        return made


class BackgroundLoop:
    """An event loop whose thread is inside a namespace."""

    def __init__(self, namespace):
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        with namespace.inside():
            self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.call(self._cancel_all())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    def start(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def call(self, coroutine):
        return self.start(coroutine).result(DEADLINE_SECONDS)

    async def _cancel_all(self):
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)


class Resolver(asyncio.DatagramProtocol):
    """Answers from `names`, where each has a list of addresses, and notes what it was asked."""

    def __init__(self):
        self.names = {}
        self.asked = []

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, sender):
        self.transport.sendto(self._answer(data, room=1232), sender)

    async def serve_stream(self, reader, writer):
        answer = self._answer(await reader.readexactly(int.from_bytes(await reader.readexactly(2))), room=65535)
        writer.write(len(answer).to_bytes(2) + answer)
        writer.close()

    def _answer(self, data, room):
        query = dns.message.from_wire(data)
        question, response = query.question[0], dns.message.make_response(query)
        self.asked.append(name := question.name.to_text(omit_final_dot=True))
        kinds = {
            address: dns.rdatatype.AAAA if ":" in address else dns.rdatatype.A for address in self.names.get(name, ())
        }
        if addresses := [address for address, kind in kinds.items() if kind == question.rdtype]:
            response.answer.append(dns.rrset.from_text_list(question.name, 3600, "IN", question.rdtype, addresses))
        response.set_rcode(dns.rcode.NOERROR if name in self.names else dns.rcode.NXDOMAIN)
        return response.to_wire(max_size=room, prefer_truncation=True)


class World:
    def __init__(self, node, outside, servers):
        self.node = node
        self.outside = outside
        self.servers = servers  # The loop for servers in `outside`.
        self.resolver = Resolver()

    def settings(self, **others):
        return NetworkSettings(**{"resolvers": [RESOLVER], **others})


@contextmanager
def isolated_world():
    """`outside` takes every address for its own, so a listener there can stand in for any host."""
    with ExitStack() as stack:
        node, outside = stack.enter_context(Namespace()), stack.enter_context(Namespace())
        node.ip(
            f"link add uplink mtu {UPLINK_MTU} type veth peer name downlink mtu {UPLINK_MTU} netns {outside.pid}",
            f"address add {NODE_ADDRESS}/24 dev uplink",
            f"address add {NODE_SECOND_ADDRESS}/24 dev uplink",
            f"address add {NODE_IPV6}/64 dev uplink nodad",
            "link set uplink up",
            f"route add default via {RESOLVER}",
            "route add ::/0 via 2001:db8:1::2",
        )
        outside.ip(
            f"address add {RESOLVER}/24 dev downlink",
            "address add 2001:db8:1::2/64 dev downlink nodad",
            "link set downlink up",
            "route add local 0.0.0.0/0 dev lo table main",
            "route add local ::/0 dev lo table main",
        )
        world = World(node, outside, stack.enter_context(BackgroundLoop(outside)))
        call, loop, resolver = world.servers.call, world.servers.loop, world.resolver
        datagrams, _ = call(loop.create_datagram_endpoint(lambda: resolver, local_addr=(RESOLVER, 53)))
        streams = call(asyncio.start_server(resolver.serve_stream, RESOLVER, 53))
        stack.callback(loop.call_soon_threadsafe, datagrams.close)
        stack.callback(loop.call_soon_threadsafe, streams.close)
        yield world
