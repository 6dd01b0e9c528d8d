"""Have Claude Code work on a repository, and open a pull request. Neither key ever enters the box.

First: boxwright up --preset agent; eval "$(boxwright env)". Then, with ANTHROPIC_API_KEY and GITHUB_TOKEN set:
python coding_agent.py https://github.com/OWNER/NAME "Fix the failing test"
"""

import os
import sys
from urllib.parse import urlsplit

from boxwright.sdk import Client

url, task = sys.argv[1:]
model_url = os.environ.get("ANTHROPIC_BASE_URL", "https://api.anthropic.com")
git_host = urlsplit(url).hostname
hosts = {"ANTHROPIC_API_KEY": [urlsplit(model_url).hostname], "GITHUB_TOKEN": [git_host, f"api.{git_host}"]}
secrets = [{"env": name, "value": os.environ[name], "hosts": hosts[name]} for name in hosts]

with Client() as client, client.boxes.create(image_ref="agent", secrets=secrets, ttl="1h") as box:
    repository = box.git.clone(url, token_env="GITHUB_TOKEN")
    repository.switch(f"agent/{box.name}", create=True)

    agent = box.agents.start(cwd=repository.path, base_url=model_url, instructions="Stay on this branch.")
    turn = agent.send(task)
    for event in turn:
        print(event)
    summary = turn.wait().check().text

    repository.commit(task)
    repository.push()
    print(repository.open_pull_request(task[:72], summary, draft=True).url)
