"""Runs a container inside a box: python examples/containers.py

The cluster needs the preset `builder`, which has buildah: boxwright up --preset builder
"""

from boxwright.sdk import Client

# In place of a pull, the container gets the box's own programs.
RUN = """
container=$(buildah from scratch)
buildah run --hostname inner -v /usr:/usr:ro -v /lib:/lib:ro -v /lib64:/lib64:ro "$container" -- \\
    /usr/bin/bash -c 'echo "$HOSTNAME is process $$, at $(/usr/bin/hostname -I)"'
"""

with Client() as client, client.boxes.create(image_ref="builder", security={"privileged": True}) as box:
    print(box.exec(RUN).check().stdout, end="")
