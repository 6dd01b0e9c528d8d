"""Every route. The gateway serves this table, makes its OpenAPI document from it, and clients build URLs by it."""

from dataclasses import dataclass, replace
from urllib.parse import quote

from boxwright.api import (
    approvals,
    boxes,
    cells,
    executions,
    files,
    images,
    server,
    snapshots,
    ssh,
    tools,
    tunnels,
    volumes,
)
from boxwright.api.base import Input, Output, Page, Wait
from boxwright.api.streams import BYTES, FRAMES, JSON, LINES, TAR


@dataclass(frozen=True, eq=False)
class Route:
    operation: str
    method: str
    path: str
    summary: str
    query: type[Input] | None = None
    body: type[Input] | None = None
    takes: str = JSON  # The type of the request's content.
    answer: type[Output] | None = None  # With LINES, of each line.
    gives: str = JSON
    status: int = 200
    repeatable: bool = True  # Whether sending it twice does no more than sending it once.

    def url(self, **parts: str) -> str:
        return self.path.format_map({name: quote(value, safe="") for name, value in parts.items()})


ROUTES: list[Route] = []


def _add(route: Route) -> Route:
    ROUTES.append(route)
    return route


_SPACE = "/v1/{namespace}"
_BOXES = f"{_SPACE}/boxes"
_BOX = _BOXES + "/{box}"
_EXECUTION = _BOX + "/executions/{execution}"
_CONTEXTS = f"{_BOX}/contexts"
_FILES = f"{_BOX}/files"
_SNAPSHOT = _SPACE + "/snapshots/{snapshot}"
_APPROVAL = _SPACE + "/approvals/{approval}"
_VOLUMES = f"{_SPACE}/volumes"
_VOLUME = _VOLUMES + "/{volume}"
_IMAGES = f"{_SPACE}/images"
_IMAGE = _IMAGES + "/{image}"

# Routes are tried in this order, so the busiest come first.
# fmt: off
EXEC = _add(Route(
    "exec", "POST", f"{_BOX}/exec",
    f"Start a command. With `Accept: {FRAMES}`, the answer is a 200 with the first window of its output. "
    "With an `execution_id` it is safe to repeat.",
    body=executions.Exec, answer=executions.ExecutionInfo, status=201, repeatable=False))
READ_OUTPUT = _add(Route(
    "readOutput", "GET", f"{_EXECUTION}/output", "Read one window of a command's output.",
    query=executions.ReadOutput, gives=FRAMES))
READ_FILE = _add(Route(
    "readFile", "GET", f"{_FILES}/content", "Read a file.", query=files.ReadFile, gives=BYTES))
WRITE_FILE = _add(Route(
    "writeFile", "PUT", f"{_FILES}/content", "Write a file whole or not at all, making missing folders.",
    query=files.WriteFile, takes=BYTES, status=204))
WRITE_STDIN = _add(Route(
    "writeStdin", "POST", f"{_EXECUTION}/stdin", "Write to a command's input. With an offset it is safe to repeat.",
    query=executions.WriteStdin, takes=BYTES, answer=executions.StdinWritten, repeatable=False))

CREATE_BOX = _add(Route(
    "createBox", "POST", _BOXES,
    f"Create a box, and wait until it is Ready. With an `{boxes.IDEMPOTENCY_KEY}` header it is safe to repeat.",
    query=Wait, body=boxes.CreateBox, answer=boxes.BoxInfo, status=201, repeatable=False))
LIST_BOXES = _add(Route(
    "listBoxes", "GET", _BOXES, "List boxes.", query=boxes.ListBoxes, answer=boxes.BoxList))
GET_BOX = _add(Route(
    "getBox", "GET", _BOX, "Get a box, by name or id.", query=boxes.InspectBox, answer=boxes.BoxInfo))
UPDATE_BOX = _add(Route(
    "updateBox", "PATCH", _BOX, "Change a box's spec, labels or annotations.",
    query=boxes.GetBox, body=boxes.BoxChanges, answer=boxes.BoxInfo))
DELETE_BOX = _add(Route(
    "removeBox", "DELETE", _BOX, "Delete a box and its disk.", query=boxes.DeleteBox, status=204))
START_BOX = _add(Route(
    "startBox", "POST", f"{_BOX}/start", "Connect to a box: start or resume it, and wait until it is Ready.",
    query=Wait, answer=boxes.BoxInfo))
STOP_BOX = _add(Route(
    "stopBox", "POST", f"{_BOX}/stop", "Stop a box, keeping its disk.", query=Wait, answer=boxes.BoxInfo))
PAUSE_BOX = _add(Route(
    "pauseBox", "POST", f"{_BOX}/pause", "Save a box's memory to its node's disk, and free its CPUs and memory.",
    query=Wait, answer=boxes.BoxInfo))
RESUME_BOX = _add(Route(
    "resumeBox", "POST", f"{_BOX}/resume", "Let a paused box run on. If it had expired, its ttl counts afresh.",
    query=Wait, answer=boxes.BoxInfo))
FORK_BOX = _add(Route(
    "forkBox", "POST", f"{_BOX}/fork",
    f"Make live copies of a box, all or none. With an `{boxes.IDEMPOTENCY_KEY}` header it is safe to repeat.",
    query=Wait, body=boxes.ForkBox, answer=boxes.Forks, status=201, repeatable=False))
RESTART_BOX = _add(Route(
    "restartBox", "POST", f"{_BOX}/restart", "Make the changes, if any, and restart the box on its disk.",
    query=Wait, body=boxes.BoxChanges, answer=boxes.BoxInfo, repeatable=False))
RELOAD_BOX = _add(Route(
    "reloadBox", "POST", f"{_BOX}/reload",
    "Make the changes, if any, write the spec's files again and restart the main process. The VM keeps running.",
    query=Wait, body=boxes.BoxChanges, answer=boxes.BoxInfo, repeatable=False))
RESET_BOX = _add(Route(
    "resetBox", "POST", f"{_BOX}/reset", "Discard the box's disk, and start it from its image or a snapshot.",
    query=Wait, body=boxes.ResetBox, answer=boxes.BoxInfo, repeatable=False))
WATCH_BOXES = _add(Route(
    "watchBoxes", "GET", f"{_SPACE}/events", "Follow the lives of boxes.",
    query=boxes.WatchBoxes, answer=boxes.BoxEvent, gives=LINES))
READ_LOGS = _add(Route(
    "readLogs", "GET", f"{_BOX}/logs", "Read one window of the main process's output.",
    query=executions.ReadLogs, gives=FRAMES))
GET_METRICS = _add(Route(
    "getBoxMetrics", "GET", f"{_BOX}/metrics", "Get a box's use of resources.",
    query=boxes.GetMetrics, answer=boxes.Metrics))

CREATE_SNAPSHOT = _add(Route(
    "createSnapshot", "POST", f"{_BOX}/snapshots", "Save a box while it keeps running, and wait until that is durable.",
    query=Wait, body=snapshots.CreateSnapshot, answer=snapshots.SnapshotInfo, status=201, repeatable=False))
LIST_SNAPSHOTS = _add(Route(
    "listSnapshots", "GET", f"{_SPACE}/snapshots", "List snapshots.",
    query=snapshots.ListSnapshots, answer=snapshots.SnapshotList))
IMPORT_SNAPSHOT = _add(Route(
    "importSnapshot", "POST", f"{_SPACE}/snapshots/import", "Make a snapshot of an exported file.",
    query=snapshots.ImportSnapshot, takes=BYTES, answer=snapshots.SnapshotInfo, status=201, repeatable=False))
EXPORT_SNAPSHOT = _add(Route(
    "exportSnapshot", "GET", f"{_SNAPSHOT}/export", "Get a snapshot as one file, which is not encrypted.", gives=BYTES))
GET_SNAPSHOT = _add(Route(
    "getSnapshot", "GET", _SNAPSHOT, "Get a snapshot.", answer=snapshots.SnapshotInfo))
DELETE_SNAPSHOT = _add(Route(
    "removeSnapshot", "DELETE", _SNAPSHOT, "Delete a snapshot. Boxes that started from it run on.", status=204))

LIST_EXECUTIONS = _add(Route(
    "listExecutions", "GET", f"{_BOX}/executions", "List commands, the main process among them.",
    query=executions.ListExecutions, answer=executions.ExecutionList))
GET_EXECUTION = _add(Route(
    "getExecution", "GET", _EXECUTION, "Get a command's state, or wait for its end.",
    query=executions.GetExecution, answer=executions.ExecutionInfo))
KILL_EXECUTION = _add(Route(
    "killExecution", "DELETE", _EXECUTION, "Kill a command and all that it started.", status=204))
SIGNAL_EXECUTION = _add(Route(
    "signalExecution", "POST", f"{_EXECUTION}/signal", "Send a signal.",
    body=executions.SendSignal, status=204, repeatable=False))
RESIZE_EXECUTION = _add(Route(
    "resizeExecution", "POST", f"{_EXECUTION}/resize", "Resize a command's terminal.",
    body=executions.Resize, status=204))
DETACH_READER = _add(Route(
    "detachReader", "DELETE", _EXECUTION + "/readers/{reader}", "Stop holding output for a reader.", status=204))
WAIT_FOR_PORT = _add(Route(
    "waitForPort", "GET", f"{_BOX}/ports/wait", "Wait until something in the box listens on a TCP port.",
    query=executions.WaitForPort, status=204))
RUN_CELL = _add(Route(
    "runCell", "POST", f"{_BOX}/cells",
    "Run code in the box's interpreter, and follow its events. Hanging up interrupts it. "
    f"With `Accept: {FRAMES}` it does not: the cell is then a command whose stdout is the events, as for `exec`.",
    body=cells.RunCell, answer=cells.CellEvent, gives=LINES, repeatable=False))
LIST_CONTEXTS = _add(Route(
    "listContexts", "GET", _CONTEXTS, "List the interpreter's contexts.", answer=cells.ContextList))
CREATE_CONTEXT = _add(Route(
    "createContext", "POST", _CONTEXTS, "Start a kernel with variables of its own.",
    body=cells.CreateContext, answer=cells.ContextInfo, status=201, repeatable=False))
RESTART_CONTEXT = _add(Route(
    "restartContext", "POST", _CONTEXTS + "/{context}/restart", "Give a context a new kernel, with no variables.",
    answer=cells.ContextInfo))
DELETE_CONTEXT = _add(Route(
    "deleteContext", "DELETE", _CONTEXTS + "/{context}", "End a context. A default one starts afresh when next used.",
    status=204))
RUN = _add(Route(
    "run", "POST", f"{_SPACE}/runs", "Run a program in a box of its own, which is then deleted.",
    query=Wait, body=executions.Run, answer=executions.RunResult, repeatable=False))

REQUEST_APPROVAL = _add(Route(
    "requestApproval", "POST", f"{_BOX}/approvals", "Hold a command or code until someone approves it.",
    body=approvals.RequestApproval, answer=approvals.ApprovalInfo, status=201, repeatable=False))
LIST_APPROVALS = _add(Route(
    "listApprovals", "GET", f"{_SPACE}/approvals", "List approvals.",
    query=approvals.ListApprovals, answer=approvals.ApprovalList))
GET_APPROVAL = _add(Route(
    "getApproval", "GET", _APPROVAL, "Get an approval, or wait for its end.",
    query=approvals.GetApproval, answer=approvals.ApprovalInfo))
DECIDE_APPROVAL = _add(Route(
    "decideApproval", "POST", f"{_APPROVAL}/decision", "Approve or reject what is held.",
    body=approvals.Decide, answer=approvals.ApprovalInfo))
DELETE_APPROVAL = _add(Route(
    "removeApproval", "DELETE", _APPROVAL, "Withdraw an approval. What has started carries on.", status=204))

CONNECT_PORT = _add(Route(
    "connectPort", "GET", f"{_BOX}/ports/connect", "Open a WebSocket to a TCP or UDP port of the box.",
    query=tunnels.ConnectPort, gives=BYTES, status=101))
LIST_PORTS = _add(Route(
    "listPorts", "GET", f"{_BOX}/ports", "List the ports that the box listens on.", answer=tunnels.LivePorts))
CREATE_TUNNEL = _add(Route(
    "createTunnel", "POST", f"{_BOX}/tunnels", "Make a tunnel unless an equal one exists, and get a URL that works.",
    body=tunnels.CreateTunnel, answer=tunnels.TunnelInfo, status=201))
LIST_TUNNELS = _add(Route(
    "listTunnels", "GET", f"{_BOX}/tunnels", "List a box's tunnels.", answer=tunnels.TunnelList))
DELETE_TUNNEL = _add(Route(
    "removeTunnel", "DELETE", _BOX + "/tunnels/{tunnel}", "Withdraw a tunnel.", status=204, repeatable=False))
CREATE_LINK = _add(Route(
    "createTunnelLink", "POST", _BOX + "/tunnels/{tunnel}/links", "Sign a link to an HTTP tunnel.",
    body=tunnels.CreateLink, answer=tunnels.TunnelInfo, status=201))

STAT_FILE = _add(Route(
    "statFile", "GET", f"{_FILES}/stat", "Describe what is at a path.", query=files.Stat, answer=files.FileInfo))
LIST_FOLDER = _add(Route(
    "listFolder", "GET", f"{_FILES}/list", "List a folder.",
    query=files.ListFolder, answer=files.FileInfo, gives=LINES))
MAKE_FOLDER = _add(Route(
    "makeFolder", "POST", f"{_FILES}/mkdir", "Make a folder and those above it.",
    body=files.MakeFolder, answer=files.FileInfo))
MOVE_FILE = _add(Route(
    "moveFile", "POST", f"{_FILES}/move", "Move a file or folder.",
    body=files.Move, answer=files.FileInfo, repeatable=False))
WATCH_FILES = _add(Route(
    "watchFiles", "GET", f"{_FILES}/watch", "Follow changes at a path, until it is gone.",
    query=files.Watch, answer=files.FileEvent, gives=LINES))
UPLOAD_TREE = _add(Route(
    "uploadFiles", "PUT", _FILES, "Unpack a tar archive in the box.",
    query=files.UploadTree, takes=TAR, status=204, repeatable=False))
DOWNLOAD_TREE = _add(Route(
    "downloadFiles", "GET", _FILES, "Get a file or tree as a tar archive. The box made it, so do not trust it.",
    query=files.DownloadTree, gives=TAR))
REMOVE_FILE = _add(Route(
    "removeFile", "DELETE", _FILES, "Remove a file or folder.", query=files.Remove, status=204, repeatable=False))

GET_SSH = _add(Route(
    "getSshStatus", "GET", f"{_BOX}/ssh", "Get a box's SSH host key, address and accounts.", answer=ssh.SshStatus))
CONFIGURE_SSH = _add(Route(
    "configureSsh", "POST", f"{_BOX}/ssh", "Replace a box's SSH accounts and host key, and enable SSH.",
    body=ssh.SshConfig, answer=ssh.SshStatus))
DISABLE_SSH = _add(Route(
    "disableSsh", "DELETE", f"{_BOX}/ssh", "Refuse SSH and cut what is open, keeping the accounts.",
    answer=ssh.SshStatus))
ENABLE_SSH = _add(Route(
    "enableSsh", "POST", f"{_BOX}/ssh/enable", "Accept SSH again.", answer=ssh.SshStatus))
CONNECT_SSH = _add(Route(
    "connectSsh", "GET", f"{_BOX}/ssh/connect",
    "A WebSocket whose binary messages carry one SSH connection. An empty one is the end, and text is an error.",
    gives=BYTES, status=101))

LIST_IMAGES = _add(Route(
    "listImages", "GET", _IMAGES, "List the namespace's images. The last page also has the presets.",
    query=Page, answer=images.ImageList))
PULL_IMAGE = _add(Route(
    "pullImage", "POST", f"{_IMAGES}/pull", "Look a tag up afresh, and have a node pull the image.",
    query=Wait, body=images.PullImage, answer=images.ImageDetail))
LOAD_IMAGE = _add(Route(
    "loadImage", "POST", f"{_IMAGES}/load", "Load a `docker save` or OCI archive, which may be gzipped.",
    query=images.LoadImage, takes=TAR, answer=images.ImageDetail, status=201))
BUILD_IMAGE = _add(Route(
    "buildImage", "POST", f"{_IMAGES}/build", "Build an image from a Dockerfile, unless nothing has changed.",
    query=Wait, body=images.BuildImage, answer=images.ImageDetail))
UPLOAD_CONTEXT = _add(Route(
    "uploadBuildContext", "PUT", _IMAGES + "/contexts/{upload}",
    "Upload a tar archive, which may be gzipped, for a build's `uploads`. Its id is its SHA-256.",
    takes=TAR, status=204))
GET_IMAGE_USAGE = _add(Route(
    "getImageUsage", "GET", f"{_IMAGES}/usage", "Count the namespace's images.", answer=images.ImageUsage))
LIST_REGISTRIES = _add(Route(
    "listRegistries", "GET", f"{_IMAGES}/registries", "List registry logins.", answer=images.RegistryList))
CREATE_REGISTRY = _add(Route(
    "createRegistry", "POST", f"{_IMAGES}/registries", "Add a registry login. Its password cannot be read back.",
    body=images.CreateRegistry, answer=images.RegistryInfo, status=201, repeatable=False))
DELETE_REGISTRY = _add(Route(
    "removeRegistry", "DELETE", _IMAGES + "/registries/{registry}", "Remove a registry login.", status=204))
GET_IMAGE = _add(Route(
    "getImage", "GET", _IMAGE, "Get an image, by name, reference or repository.", answer=images.ImageDetail))
UPDATE_IMAGE = _add(Route(
    "updateImage", "PATCH", _IMAGE, "Set an image's start, or its warm spares.",
    query=Wait, body=images.ImageChanges, answer=images.ImageDetail))
DELETE_IMAGE = _add(Route(
    "removeImage", "DELETE", _IMAGE, "Remove an image that no box uses, with its aliases.", status=204))
READ_BUILD_LOG = _add(Route(
    "readBuildLog", "GET", f"{_IMAGE}/logs", "Follow a build's output until the image is ready, or else an error.",
    query=images.ReadBuildLog, answer=images.BuildLines, gives=LINES))
CREATE_ALIAS = _add(Route(
    "createImageAlias", "POST", f"{_IMAGE}/aliases", "Give one version of an image another name.",
    body=images.CreateAlias, answer=images.ImageDetail, status=201, repeatable=False))
DELETE_ALIAS = _add(Route(
    "deleteImageAlias", "DELETE", _IMAGE + "/aliases/{alias}", "Remove an alias.", status=204))

CREATE_VOLUME = _add(Route(
    "createVolume", "POST", _VOLUMES, "Create a volume.",
    query=Wait, body=volumes.CreateVolume, answer=volumes.VolumeInfo, status=201, repeatable=False))
LIST_VOLUMES = _add(Route(
    "listVolumes", "GET", _VOLUMES, "List volumes.", query=volumes.ListVolumes, answer=volumes.VolumeList))
GET_VOLUME = _add(Route(
    "getVolume", "GET", _VOLUME, "Get a volume.", answer=volumes.VolumeInfo))
UPDATE_VOLUME = _add(Route(
    "updateVolume", "PATCH", _VOLUME, "Change a volume's spec or labels, such as to grow a disk.",
    body=volumes.VolumeChanges, answer=volumes.VolumeInfo))
DELETE_VOLUME = _add(Route(
    "removeVolume", "DELETE", _VOLUME, "Delete a volume once no box names it.", query=volumes.DeleteVolume, status=204))
# For each route about a box's files, its like for a volume's.
VOLUME_FILES = {
    route: _add(replace(route, operation=f"{route.operation}OfVolume", path=route.path.replace(_BOX, _VOLUME)))
    for route in tuple(ROUTES) if route.path.startswith(_FILES) and route is not WATCH_FILES
}

LIST_TOOLS = _add(Route(
    "listTools", "GET", f"{_SPACE}/tools", "Get the tools as function definitions for a model.",
    query=tools.FormatPolicy, answer=tools.ToolList))
EXECUTE_TOOLS = _add(Route(
    "executeTools", "POST", f"{_SPACE}/tools", "Run the tool calls in a model's reply, in order.",
    query=tools.FormatPolicy, body=tools.ExecuteTools, answer=tools.ToolMessages, repeatable=False))
CALL_TOOL = _add(Route(
    "callTool", "POST", _SPACE + "/tools/{tool}", "Call one tool. If that fails, the answer is a 200 with `is_error`.",
    query=tools.Policy, body=tools.CallTool, answer=tools.ToolAnswer, repeatable=False))
MCP = _add(Route(
    "mcp", "POST", f"{_SPACE}/mcp", "The tools as an MCP server, on streamable HTTP.",
    query=tools.Policy, repeatable=False))

GET_CONFIG = _add(Route(
    "getConfig", "GET", "/v1/config", "Get the version, features, sizes and limits.", answer=server.ServerConfig))
GET_ME = _add(Route(
    "getCurrentPrincipal", "GET", "/v1/me", "Find out whom a credential stands for.", answer=server.Principal))
GET_OPENAPI = _add(Route(
    "getOpenApi", "GET", "/v1/openapi.json", "Get the OpenAPI document."))
# fmt: on
