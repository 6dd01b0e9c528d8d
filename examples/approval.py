"""Hold a command until a person approves it. This program plays both parts, which two credentials usually do."""

from boxwright.sdk import Client

with Client() as client, client.boxes.create(ttl="10m") as box:
    box.files.write("/srv/cache/old.bin", "stale")

    # The agent asks.
    held = box.request_approval(
        ["rm", "-rv", "/srv/cache"], message="Clear the cache?", context={"why": "the disk is full"}, expires_after=600
    )
    print(held.info.phase, box.exec("ls /srv/cache").stdout, end="")

    # The person reads and decides, as `boxwright approval approve NAME` does.
    request = client.approvals.get(held.name)
    print(request.info.message, request.info.context, request.info.command)
    request.approve("It is rebuilt on demand.")

    # The cluster runs it, whether or not the agent still waits.
    outcome = held.wait()
    print(outcome.phase, outcome.result.exit_code, outcome.result.stdout, end="")
