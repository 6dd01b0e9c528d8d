"""A port in the workload whose connections the host answers."""

from boxwright.protocol.codec import Message, Request
from boxwright.protocol.messages import Done
from boxwright.protocol.ports import Dial


class Listen(Request[Done]):
    """Listen on the loopback until the host hangs up. Send Listening, and then an Arrival for each connection."""

    port: int  # 0 is any free one.


class Listening(Message):
    port: int


class Arrival(Message):
    number: int


class Answer(Dial):
    """As `Dial`, but for a connection that has arrived."""

    arrival: int
