"""A plain HTTP client for the gateway, which shares no code with the SDK."""

import json
import secrets
import struct
from dataclasses import dataclass, field

import httpx

FRAMES = "application/vnd.boxwright.frames"


@dataclass
class Output:
    stdout: bytes = b""
    stderr: bytes = b""
    gaps: list = field(default_factory=list)
    end: dict = None
    error: dict = None
    windows: int = 0

    def add(self, response):
        assert response.status_code == 200, response.text
        data, position, pieces = response.content, 0, {0: [], 1: [], 2: [], 3: [], 4: [], 5: []}
        while position < len(data):
            assert not pieces[4], "the end must come last"
            kind, size = struct.unpack_from("!BI", data, position)
            pieces[kind].append(data[position + 5 : position + 5 + size])
            position += 5 + size
        self.stdout += b"".join(pieces[1])
        self.stderr += b"".join(pieces[2])
        self.gaps += [json.loads(gap)["size"] for gap in pieces[3]]
        self.end = json.loads(pieces[4][0]) if pieces[4] else None
        self.error = json.loads(pieces[5][0])["error"] if pieces[5] else None
        self.windows += 1
        return self

    @property
    def exit_code(self):
        return self.end["execution"]["exit_code"]


class Rest(httpx.Client):
    """Relative paths are under the namespace."""

    def __init__(self, url, token, namespace, **options):
        headers = {"Authorization": f"Bearer {token}"}
        super().__init__(base_url=f"{url}/v1/{namespace}/", headers=headers, trust_env=False, timeout=600, **options)
        self.url, self.token, self.namespace = url, token, namespace

    def ok(self, method, path, **options):
        response = self.request(method, path, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def refused(self, method, path, **options):
        response = self.request(method, path, **options)
        assert response.is_error, response.text
        return response.json()["error"] | {"status": response.status_code}

    def create(self, **fields):
        """The path of a new box."""
        return f"boxes/{self.ok('POST', 'boxes', json=fields)['name']}"

    def run(self, box, script, **fields):
        execution = secrets.token_hex(8)
        body = {"command": script, "shell": True, "execution_id": execution, "reader": "test", **fields}
        output = Output().add(self.post(f"{box}/exec", json=body, headers={"Accept": FRAMES}))
        return self.read(box, body["execution_id"], output)

    def start(self, box, script, **fields):
        return self.ok("POST", f"{box}/exec", json={"command": script, "shell": True, **fields})["execution_id"]

    def read(self, box, execution, output=None):
        output = output or Output()
        while not output.error and not (output.end and output.end["done"]):
            query = {"reader": "test", "offset": output.end["offset"] if output.end else 0}
            output.add(self.get(f"{box}/executions/{execution}/output", params=query))
        return output


def events(response):
    assert response.status_code == 200, response.read()
    return (json.loads(line) for line in response.iter_lines() if line)
