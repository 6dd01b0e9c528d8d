"""Let a model work in boxes, through its vendor's own client. First: eval "$(boxwright env)".

    python function_calling.py openai|anthropic MODEL "Find the 1000th prime by running code."

The clients read OPENAI_API_KEY and OPENAI_BASE_URL, or ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL.
"""

import sys

from boxwright.sdk import Client
from boxwright.sdk.tools import Toolbox

TURNS = 30


def with_openai(tools, model, messages):
    from openai import OpenAI

    chat = OpenAI().chat.completions
    for _ in range(TURNS):
        reply = chat.create(model=model, messages=messages, tools=tools.definitions("openai")).choices[0].message
        if not (results := tools.execute("openai", reply)):
            return reply.content
        messages += [reply, *results]
    return "The model ran out of turns."


def with_anthropic(tools, model, messages):
    from anthropic import Anthropic

    chat = Anthropic().messages
    for _ in range(TURNS):
        reply = chat.create(model=model, max_tokens=4096, messages=messages, tools=tools.definitions("anthropic"))
        if not (results := tools.execute("anthropic", reply)):
            return "".join(block.text for block in reply.content if block.type == "text")
        messages += [{"role": "assistant", "content": reply.content}, *results]
    return "The model ran out of turns."


vendor, model, task = sys.argv[1:]
converse = {"openai": with_openai, "anthropic": with_anthropic}[vendor]
with Client() as client, Toolbox(client) as tools:  # Leaving deletes the boxes that the model made.
    print(converse(tools, model, [{"role": "user", "content": task}]))
