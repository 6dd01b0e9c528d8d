"""Write a note in a desktop's editor. First: boxwright up --preset desktop && eval "$(boxwright env)"."""

from pathlib import Path

from boxwright.sdk import Client

with Client() as client, client.boxes.create(image_ref="desktop", ttl="10m") as box:
    print("Watch at", box.desktop.live_view().url)

    box.files.write("note.txt", "")
    box.exec(["mousepad", "note.txt"], background=True)
    box.exec("xdotool search --sync --onlyvisible --name note.txt windowactivate --sync").check()

    box.desktop.click(300, 300)
    box.desktop.type("Grüße, 世界 🙂\n")
    box.desktop.press("ctrl+s")
    box.exec("until [ -s note.txt ]; do sleep 0.2; done").check()
    Path("desktop.png").write_bytes(box.desktop.screenshot())
    print(box.files.read("note.txt").decode(), end="")
