"""Run a command that asks questions, and answer them."""

from boxwright.sdk import Client

with Client() as client, client.boxes.create(ttl="10m") as box:
    box.files.write("/tmp/draft.txt", "not needed")

    result = box.agent_exec("rm -i /tmp/draft.txt && echo removed")
    print("next time:", result.non_interactive.command)
    while result.status == "waiting":
        print(f"asked {result.prompt.text!r}, answering {result.prompt.suggested_answer!r}")
        result = box.answer(result, result.prompt.suggested_answer)
    print(result.status, result.stdout, end="")

    # This only looks like a question. Nothing reads the answer, so it is cut off and tried once more.
    result = box.agent_exec("echo 'Continue? [Y/n]'; sleep 600", stuck_after=0.5, retries=1, retry_delay=0)
    print(result.status, "after", result.attempts, "attempts")
