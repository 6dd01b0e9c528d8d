"""Joins this process's streams, terminal and signals to a command in a box."""

import os
import select
import signal
import sys
import termios
import threading
import tty
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from boxwright.cli.printing import report, warn
from boxwright.sdk.errors import BoxwrightError, StdinClosedError

if TYPE_CHECKING:
    from boxwright.sdk import Execution, Output

TIMED_OUT, FAILED = 124, 125  # As `timeout` and `docker` have them.
_STDIN, _STDOUT, _STDERR = 0, 1, 2
_READ_SIZE = 1 << 20


def terminal_size() -> tuple[int, int]:
    for descriptor in (_STDOUT, _STDIN):
        if os.isatty(descriptor) and all(found := os.get_terminal_size(descriptor)):
            return found.columns, found.lines
    return 80, 24


def relay(pieces: Iterable["Output"]) -> bool:
    """Write output as it is, and say whether it was complete."""
    complete = True
    for piece in pieces:
        if piece.lost:
            warn(f"{piece.lost} bytes of output are missing here, since the box no longer holds them")
            complete = False
        write_all(_STDERR if piece.stream == "stderr" else _STDOUT, piece.data)
    return complete


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # A parent may have left the pipe non-blocking.
            select.select([], [descriptor], [])
        except BrokenPipeError:  # As in `boxwright exec BOX yes | head`.
            sys.exit(128 + signal.SIGPIPE)


def join(execution: "Execution", *, interactive: bool, has_terminal: bool, owned: bool) -> int:
    """Relay until the command ends, and return the code to exit with. An `owned` command ends with this process."""
    failures: list[BoxwrightError] = []
    with ExitStack() as stack:
        if owned:
            stack.enter_context(_ending_with_us(execution))
        if has_terminal and interactive:
            stack.enter_context(_resizing(execution))
            stack.enter_context(_raw_input())
        if interactive:
            _in_background(lambda: _forward_input(execution, failures, owned))
        complete = relay(execution)
    result = execution.wait()
    if failures:
        raise failures[0]
    if result.timed_out:
        waiting = f" waiting for input at {result.prompt.text!r}" if result.prompt else ""
        warn("the command was stuck" if result.stuck else f"the command timed out{waiting}")
    return exit_code(result.exit_code, timed_out=result.timed_out, complete=complete)


def exit_code(own: int, *, timed_out: bool, complete: bool) -> int:
    return TIMED_OUT if timed_out else own or (0 if complete else FAILED)


def _forward_input(execution: "Execution", failures: list[BoxwrightError], owned: bool) -> None:
    try:
        while select.select([_STDIN], [], []) and (data := os.read(_STDIN, _READ_SIZE)):
            execution.write(data)
        execution.close_stdin()
    except StdinClosedError:
        pass  # A command need not read all of its input.
    except (BoxwrightError, OSError) as error:
        failure = error if isinstance(error, BoxwrightError) else BoxwrightError(f"cannot read stdin: {error}")
        if owned:  # It must not take part of its input for the whole.
            failures.append(failure)
            execution.kill()
        else:
            report(failure)


def _in_background(function: Callable[[], None]) -> None:
    """Signal handlers use this too, since the main thread may be in the middle of a request."""

    def run() -> None:
        with suppress(BoxwrightError):  # The main thread meets the same trouble, and reports it.
            function()

    threading.Thread(target=run, daemon=True).start()


@contextmanager
def _ending_with_us(execution: "Execution") -> Iterator[None]:
    def interrupt() -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A second one kills.
        _in_background(lambda: execution.signal(signal.SIGINT))

    try:
        with _handling(signal.SIGINT, interrupt):
            yield
    except (KeyboardInterrupt, SystemExit, OSError):
        with suppress(BoxwrightError):
            execution.kill()
        raise


@contextmanager
def _resizing(execution: "Execution") -> Iterator[None]:
    in_order = threading.Lock()

    def resize() -> None:
        with in_order:
            execution.resize(*terminal_size())

    with _handling(signal.SIGWINCH, lambda: _in_background(resize)):
        _in_background(resize)
        yield


@contextmanager
def _handling(number: int, handler: Callable[[], None]) -> Iterator[None]:
    before = signal.signal(number, lambda *_: handler())
    try:
        yield
    finally:
        signal.signal(number, before)


@contextmanager
def _raw_input() -> Iterator[None]:
    if not sys.stdin.isatty():
        yield
        return
    before = termios.tcgetattr(_STDIN)
    tty.setraw(_STDIN, termios.TCSANOW)  # Without flushing, so that what was typed ahead is kept.
    try:
        yield
    finally:
        with suppress(termios.error):  # The terminal has hung up.
            termios.tcsetattr(_STDIN, termios.TCSADRAIN, before)
