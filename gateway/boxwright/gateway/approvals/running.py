"""Starting what an Approval holds, and reading what came of it."""

from contextlib import aclosing

from boxwright.api.cells import CellEnd, CellError, EventParser, Part, Printed, ResultEnd, RunCell
from boxwright.crds.approval import ApprovalSpec, Outcome
from boxwright.gateway.boxes import commands, interpreter
from boxwright.gateway.boxes.guests import Guest
from boxwright.gateway.failures import text
from boxwright.protocol import messages
from boxwright.protocol.client import Chunk
from boxwright.protocol.frames import Kind

_LONGEST_LOG = 8 << 20  # Twice what an honest guest holds.


async def start(guest: Guest, spec: ApprovalSpec, id: str) -> None:
    timeout = spec.timeout_seconds
    if code := spec.code:
        cell = RunCell(source=code.source, context=code.context, env=spec.env, timeout_seconds=timeout, execution_id=id)
        await interpreter.start_cell(guest, cell)
    else:
        argv, folder = spec.command or [], spec.working_dir
        await guest.call(
            messages.Start(id=id, argv=argv, env=spec.env, user=spec.user, working_dir=folder, timeout=timeout)
        )


async def outcome(guest: Guest, spec: ApprovalSpec, report: messages.Report) -> Outcome:
    if spec.code:
        return await _of_cell(guest, report.process)
    info = commands.describe(report.process)
    return Outcome(
        exit_code=-1 if info.exit_code is None else info.exit_code,
        timed_out=info.status == "timed_out",
        stdout=text(report.stdout[-messages.TAIL_SIZE :]),
        stderr=text(report.stderr[-messages.TAIL_SIZE :]),
        truncated=report.truncated,
    )


async def _of_cell(guest: Guest, process: messages.ProcessInfo) -> Outcome:
    log, lost = await _held_output(guest, process)
    parser = EventParser()
    parser.feed_stderr(bytes(log[Kind.STDERR]))
    streams: dict[str, list[str]] = {"stdout": [], "stderr": []}
    raised = timed_out = False
    lines = bytes(log[Kind.STDOUT])
    for event in parser.feed(lines.partition(b"\n")[2] if lost else lines):
        match event:
            case Printed():
                streams[event.type].append(event.text)
            case Part(mime="text/plain"):
                streams["stdout"].append(event.text)
            case ResultEnd():
                streams["stdout"].append("\n")
            case CellError():
                raised = True
                streams["stderr"].append(event.traceback)
            case CellEnd():
                timed_out = event.timed_out
    parser.finish()
    stdout, stderr = ("".join(pieces) for pieces in streams.values())
    return Outcome(
        exit_code=int(raised or timed_out),
        timed_out=timed_out,
        stdout=stdout[-messages.TAIL_SIZE :],
        stderr=stderr[-messages.TAIL_SIZE :],
        truncated=lost or max(len(stdout), len(stderr)) > messages.TAIL_SIZE,
    )


async def _held_output(guest: Guest, process: messages.ProcessInfo) -> tuple[dict[Kind, bytearray], bool]:
    """What the box still has of a finished process's output, and whether its beginning is lost."""
    log = {Kind.STDOUT: bytearray(), Kind.STDERR: bytearray()}
    offset, lost = 0, False
    while offset < process.output_size:
        window_start = offset
        async with aclosing(guest.batches(messages.Read(id=process.id, offset=offset, follow=False))) as batches:
            async for batch in batches:
                for item in batch:
                    if isinstance(item, messages.Gap):
                        offset, lost = offset + item.size, True
                        log[Kind.STDOUT].clear()
                    elif isinstance(item, Chunk) and item.kind in log:
                        offset += len(item.data)
                        log[item.kind] += item.data
                if sum(map(len, log.values())) > _LONGEST_LOG:
                    raise guest.fault("its log has no end")
        if offset <= window_start:
            raise guest.fault("its log is shorter than it says")
    return log, lost
