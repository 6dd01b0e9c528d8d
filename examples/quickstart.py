"""Run a program and a server in a box. First: eval "$(boxwright env)"."""

from boxwright.sdk import Client

with Client() as client, client.boxes.create(ttl="10m") as box:
    box.files.write("/app/main.py", "print(6 * 7)")
    result = box.exec(["python", "/app/main.py"], timeout=30)
    print(result.exit_code, result.stdout, end="")

    server = box.exec("python -m http.server 8000", cwd="/app", background=True)
    box.wait_for_port(8000)
    print(box.exec("curl -sS http://127.0.0.1:8000/main.py").check().stdout)
    server.kill()
