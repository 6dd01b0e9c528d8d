"""Change a repository in a box and open a pull request, with a token that the box never holds.

First: eval "$(boxwright env)". Then: GITHUB_TOKEN=... python git_pull_request.py https://github.com/OWNER/NAME
"""

import os
import sys
from urllib.parse import urlsplit

from boxwright.sdk import Client

url = sys.argv[1]
host = urlsplit(url).hostname
token = {"env": "GITHUB_TOKEN", "value": os.environ["GITHUB_TOKEN"], "hosts": [host, f"api.{host}"]}

with Client() as client, client.boxes.create(secrets=[token], ttl="30m") as box:
    repository = box.git.clone(url, depth=1, token_env="GITHUB_TOKEN")
    repository.switch(f"notes-from-{box.name}", create=True)
    box.files.write(f"{repository.path}/NOTES.md", "Written in a box.\n")
    repository.commit("Add notes")
    repository.push()
    print(repository.open_pull_request("Add notes", "They were written in a box.").url)
