import gzip
import io
import random
import tarfile

import pytest

from tests.support.waiting import eventually
from tests.test_gateway.rest import events


@pytest.mark.parametrize("size", [0, 20_000, 5 << 20])
def test_round_trip(api, box, size):
    data, at = random.Random(size).randbytes(size), {"path": "/tmp/new folder/é?&#%\n"}
    api.ok("PUT", f"{box}/files/content", params=at | {"mode": 0o600}, content=data)
    response = api.get(f"{box}/files/content", params=at)
    assert response.content == data
    assert response.headers["Boxwright-File-Size"] == str(size)
    assert api.get(f"{box}/files/content", params=at | {"offset": 5, "length": 9}).content == data[5:14]
    assert api.ok("GET", f"{box}/files/stat", params=at)["mode"] == 0o600


def test_a_compressed_upload_is_decoded_or_refused(api, box):
    def put(content, encoding="gzip"):
        return api.put(f"{box}/files/content", params=at, content=content, headers={"Content-Encoding": encoding})

    at, packed = {"path": "/tmp/packed"}, gzip.compress(bytes(2 << 20))
    assert put(packed + gzip.compress(b"end")).is_success
    assert [each.status_code for each in (put(packed[:-9]), put(b"plain"), put(packed, "br"))] == [400] * 3
    assert api.get(f"{box}/files/content", params=at).content == bytes(2 << 20) + b"end"


def test_an_aborted_upload_leaves_the_old_file_and_nothing_else(api, box):
    def cut_off():
        yield bytes(3 << 20)
        raise KeyboardInterrupt

    at = {"path": "/tmp/aborted/file"}
    api.ok("PUT", f"{box}/files/content", params=at, content=b"old")
    with pytest.raises(KeyboardInterrupt):
        api.put(f"{box}/files/content", params=at, content=cut_off())
    eventually(lambda: api.run(box, "ls -A /tmp/aborted").stdout == b"file\n")
    assert api.get(f"{box}/files/content", params=at).content == b"old"


def test_a_large_upload_can_be_refused_early(api, box):
    error = api.refused("PUT", f"{box}/files/content", params={"path": "/etc/passwd/x"}, content=bytes(20 << 20))
    assert "/etc/passwd" in error["message"]


def test_folders_and_watches(api, box):
    assert api.ok("POST", f"{box}/files/mkdir", json={"path": "/tmp/w/a"})["type"] == "folder"
    with api.stream("GET", f"{box}/files/watch", params={"path": "/tmp/w", "recursive": True}) as response:
        stream = events(response)
        assert next(stream)["kind"] == "watching"
        api.ok("POST", f"{box}/files/move", json={"path": "/tmp/w/a", "to": "/tmp/w/b"})
        assert next(stream) == {"kind": "renamed", "path": "/tmp/w/b", "old_path": "/tmp/w/a", "is_folder": True}
    api.run(box, r"touch /tmp/w/b/$(printf 'x\377')")
    listing = events(api.get(f"{box}/files/list", params={"path": "/tmp/w", "depth": 2}))
    assert [entry["path"] for entry in listing] == ["/tmp/w/b", "/tmp/w/b/x?"]
    assert api.refused("DELETE", f"{box}/files", params={"path": "/tmp/w"})["reason"] == "file_error"
    api.ok("DELETE", f"{box}/files", params={"path": "/tmp/w", "recursive": True})
    for route in ("files", "files/content", "files/stat", "files/list", "files/watch"):
        assert api.refused("GET", f"{box}/{route}", params={"path": "/tmp/w"})["reason"] == "file_not_found"


def test_trees(api, box):
    def names(**query):
        return tarfile.open(fileobj=io.BytesIO(api.get(f"{box}/files", params=query).content)).getnames()

    api.run(box, "mkdir -p /tmp/tree/sub; echo x > /tmp/tree/sub/f")
    archive = api.get(f"{box}/files", params={"path": "/tmp/tree"}).content
    api.ok("PUT", f"{box}/files", params={"path": "/tmp/copy", "top": "t"}, content=archive)
    assert names(path="/tmp/copy/t") == ["t", "t/sub", "t/sub/f"]
    assert names(path="/tmp/copy/t/.") == ["sub", "sub/f"]
    again = {"path": "/tmp/copy", "top": "t", "overwrite": False}
    assert api.refused("PUT", f"{box}/files", params=again, content=archive)["reason"] == "file_exists"
    assert "tar archive" in api.refused("PUT", f"{box}/files", params={"path": "/tmp"}, content=b"junk")["message"]
