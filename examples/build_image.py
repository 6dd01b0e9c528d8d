"""Builds an image from a folder, and runs it: python examples/build_image.py [BASE]

The cluster needs the preset `builder`: boxwright up --preset builder
"""

import sys
import tempfile
from pathlib import Path

from boxwright.sdk import Client

DOCKERFILE = """\
ARG BASE=base
FROM $BASE
COPY greet /usr/local/bin/
RUN chmod +x /usr/local/bin/greet
"""

with Client() as client, tempfile.TemporaryDirectory() as folder:
    Path(folder, "Dockerfile").write_text(DOCKERFILE)
    Path(folder, "greet").write_text('#!/bin/sh\necho "Hello, $1"\n')

    args = {"BASE": sys.argv[1]} if sys.argv[1:] else {}
    image = client.images.build("greeter", folder, args=args, size="small", ttl="1h", on_log=print)
    with client.boxes.create(image_ref=image.name) as box:
        print(box.exec(["greet", "image"]).check().stdout, end="")
