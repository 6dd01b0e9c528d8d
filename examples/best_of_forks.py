"""Fork a box, let a model try another fix in each fork, and keep the best. First: eval "$(boxwright env)".

    python best_of_forks.py MODEL

Any endpoint that speaks OpenAI's Chat Completions will do: set OPENAI_BASE_URL and OPENAI_API_KEY.
"""

import asyncio
import sys

from openai import AsyncOpenAI

from boxwright.sdk import AsyncClient
from boxwright.sdk.tools import AsyncToolbox, Policy

BUGGY = "def median(values):\n    return values[len(values) // 2]\n"
CASES = [([1, 2, 3], 2), ([3, 1, 2], 2), ([4, 1, 3, 2], 2.5)]
APPROACHES = ["Make the smallest change.", "Rewrite the function.", "Use the standard library."]
TURNS = 10


async def attempt(client, model, fork, approach):
    """Each model gets its own fork, and cannot see the others."""
    task = f"In the box {fork.name}, median() in /tmp/stats.py is wrong. Fix it. {approach}"
    messages = [{"role": "user", "content": task}]
    async with AsyncToolbox(client, Policy(boxes=[fork.name], groups=["commands", "files"])) as tools:
        for _ in range(TURNS):
            answer = await model.create(model=sys.argv[1], messages=messages, tools=tools.definitions("openai"))
            reply = answer.choices[0].message
            if not (results := await tools.execute("openai", reply)):
                break
            messages += [reply, *results]
    return await score(fork)


async def score(box):
    """The cases stay out here, where the model cannot edit them."""
    calls = (["python", "-c", f"import stats; print(float(stats.median({values})))"] for values, _ in CASES)
    results = [await box.exec(call, cwd="/tmp", timeout=60) for call in calls]
    return sum(result.stdout == f"{float(right)}\n" for result, (_, right) in zip(results, CASES, strict=True))


async def main():
    async with AsyncOpenAI() as openai, AsyncClient() as client, await client.boxes.create() as box:
        await box.files.write("/tmp/stats.py", BUGGY)
        forks = await box.fork(len(APPROACHES))
        tries = zip(forks, APPROACHES, strict=True)
        scores = await asyncio.gather(*(attempt(client, openai.chat.completions, *each) for each in tries))
        for approach, passed in zip(APPROACHES, scores, strict=True):
            print(f"{passed}/{len(CASES)} {approach}")

        best = forks[scores.index(max(scores))]
        await asyncio.gather(*(fork.delete() for fork in forks if fork is not best))
        # The work would go on in `best`. Leaving `with` deletes it, along with its parent.
        print(await best.files.read_text("/tmp/stats.py"), end="")


asyncio.run(main())
