"""Routes about commands."""

import signal
from contextlib import aclosing

from aiohttp import hdrs, web

from boxwright.api import executions as api
from boxwright.api import limits, routes
from boxwright.api.errors import ApiError, Reason
from boxwright.api.streams import FRAMES, HEADER, OFFSET_HEADER, End, Frame, Gap, frame
from boxwright.gateway.boxes import commands
from boxwright.gateway.boxes.guests import ANSWER_SECONDS, Guest
from boxwright.gateway.rest.call import Call, handles, to_json
from boxwright.protocol import messages
from boxwright.protocol.client import Chunk
from boxwright.protocol.frames import Kind

_FRAMES = {Kind.STDOUT: Frame.STDOUT, Kind.STDERR: Frame.STDERR}
_KEEPALIVE = frame(Frame.KEEPALIVE)


@handles(routes.EXEC)
async def execute(call: Call) -> api.ExecutionInfo | web.StreamResponse:
    guest = await call.guest()
    start = commands.start_of(wanted := await call.body(api.Exec))
    start.resent_after = call.aged(start.resent_after)
    if FRAMES in call.request.headers.get(hdrs.ACCEPT, ""):
        read = messages.Read(id=start.id, reader=start.reader, start=start, prompts=wanted.until_prompt)
        return await send_window(call, guest, read)
    return commands.describe(await guest.call(start))


@handles(routes.READ_OUTPUT)
async def read_output(call: Call) -> web.StreamResponse:
    query = call.query(api.ReadOutput)
    return await send_window(call, await call.guest(), _read(call, call.parts["execution"], query.offset, query))


@handles(routes.READ_LOGS)
async def read_logs(call: Call) -> web.StreamResponse:
    query, guest = call.query(api.ReadLogs), await call.guest()
    offset = query.offset
    if query.tail is not None:
        offset = max(offset, await commands.tail_offset(guest, api.MAIN, query.tail))
    call.headers[OFFSET_HEADER] = str(offset)
    return await send_window(call, guest, _read(call, api.MAIN, offset, query))


@handles(routes.WRITE_STDIN)
async def write_stdin(call: Call) -> api.StdinWritten:
    query, guest = call.query(api.WriteStdin), await call.guest()
    request = messages.WriteInput(
        id=call.parts["execution"], writer=query.writer or "", offset=query.offset, close=query.close
    )
    written = await guest.call(request, await call.content(), seconds=limits.WAIT_SECONDS)
    return api.StdinWritten(offset=written.offset)


@handles(routes.LIST_EXECUTIONS)
async def list_executions(call: Call) -> api.ExecutionList:
    everything, guest = call.query(api.ListExecutions).all, await call.guest()
    processes = (await guest.call(messages.ListProcesses(prompts=True))).processes
    return api.ExecutionList(
        executions=[commands.describe(each) for each in processes if everything or not each.finished]
    )


@handles(routes.GET_EXECUTION)
async def get_execution(call: Call) -> api.ExecutionInfo:
    query, guest, execution = call.query(api.GetExecution), await call.guest(), call.parts["execution"]
    try:
        if query.wait:
            request = messages.Wait(id=execution, prompts=query.until_prompt)
            return commands.describe((await guest.call(request, seconds=query.wait)).process)
    except ApiError as error:
        if error.reason is not Reason.TIMEOUT:
            raise
    return commands.describe(await commands.find(guest, execution, prompts=True))


@handles(routes.KILL_EXECUTION)
async def kill(call: Call) -> None:
    await (await call.guest()).call(messages.Signal(id=call.parts["execution"], signal=signal.SIGKILL))


@handles(routes.SIGNAL_EXECUTION)
async def send_signal(call: Call) -> None:
    guest, wanted = await call.guest(), await call.body(api.SendSignal)
    await guest.call(messages.Signal(id=call.parts["execution"], signal=wanted.signal))


@handles(routes.RESIZE_EXECUTION)
async def resize(call: Call) -> None:
    guest, size = await call.guest(), await call.body(api.Resize)
    terminal = messages.Terminal(columns=size.cols, rows=size.rows)
    await guest.call(messages.Resize(id=call.parts["execution"], terminal=terminal))


@handles(routes.DETACH_READER)
async def detach(call: Call) -> None:
    await (await call.guest()).call(messages.Detach(id=call.parts["execution"], reader=call.parts["reader"]))


@handles(routes.WAIT_FOR_PORT)
async def wait_for_port(call: Call) -> None:
    query, guest = call.query(api.WaitForPort), await call.guest()
    request = messages.WaitForPort(port=query.port, timeout=query.timeout_seconds)
    await guest.call(request, seconds=query.timeout_seconds + ANSWER_SECONDS)


def _read(call: Call, execution: str, offset: int, query: api.ReadOutput) -> messages.Read:
    reader, heard_ago = query.reader or "", call.aged(query.heard_ago)
    return messages.Read(
        id=execution, offset=offset, reader=reader, follow=query.follow, heard_ago=heard_ago, prompts=query.until_prompt
    )


async def send_window(call: Call, guest: Guest, read: messages.Read) -> web.StreamResponse:
    async with aclosing(guest.batches(read, patient=read.follow)) as batches:
        async for batch in batches:
            parts: list[bytes | memoryview] = []
            for item in batch:
                if isinstance(item, Chunk) and item.kind in _FRAMES:
                    parts += HEADER.pack(_FRAMES[item.kind], len(item.data)), item.data
                elif isinstance(item, messages.Progress):
                    parts.append(frame(Frame.END, to_json(_end(item, read))))
                elif isinstance(item, messages.Gap) and item.size > 0:
                    parts.append(frame(Frame.GAP, to_json(Gap(size=item.size))))
                else:
                    raise guest.fault("it sent something other than output")
            if not (batch and isinstance(batch[-1], messages.Progress)):
                await call.send(FRAMES, parts or [_KEEPALIVE])
    return await call.finish(FRAMES, parts)


def _end(progress: messages.Progress, read: messages.Read) -> End:
    process = progress.process
    done = progress.offset >= process.output_size and (process.finished or not read.follow)
    return End(offset=progress.offset, done=done, execution=commands.describe(process))
