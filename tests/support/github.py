"""The part of GitHub's REST API that opens pull requests, for the repositories that an `Origin` serves."""

import subprocess

from aiohttp import web

_API = "/api/v3/repos/git/{name}"


class GitHub:
    def __init__(self, repositories, token):
        self.repositories = repositories
        self.token = token
        self.pulls = []
        self.routes = [web.get(_API, self._repository), web.post(f"{_API}/pulls", self._open)]

    def new_repository(self, name):
        """Its URL. It has one commit, on the default branch `trunk`."""
        path = self.repositories / f"{name}.git"
        subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=trunk", path], check=True)
        commit = self.git(name, "commit-tree", "-m", "Begin", self.git(name, "mktree"))
        self.git(name, "update-ref", "HEAD", commit)
        return f"https://api.test/git/{name}.git"

    def git(self, name, *arguments):
        git = ["git", "-C", self.repositories / f"{name}.git", "-c", "user.name=test", "-c", "user.email=t@api.test"]
        return subprocess.check_output([*git, *arguments], stdin=subprocess.DEVNULL, text=True).strip()

    async def _repository(self, request):
        self._check_token(request)
        return web.json_response({"default_branch": self.git(request.match_info["name"], "branch", "--show-current")})

    async def _open(self, request):
        name, pull = request.match_info["name"], await request.json()
        self._check_token(request)
        branches = self.git(name, "branch", "--format=%(refname:short)").split()
        problems = [{"field": field, "code": "invalid"} for field in ("head", "base") if pull[field] not in branches]
        if any(pull["head"] == other["head"] for other in self.pulls):
            problems.append({"code": "custom", "message": f"A pull request already exists for git:{pull['head']}."})
        if problems:
            return web.json_response({"message": "Validation Failed", "errors": problems}, status=422)
        self.pulls.append(pull)
        number = len(self.pulls)
        answer = {"number": number, "html_url": f"https://{request.host}/git/{name}/pull/{number}"}
        return web.json_response(answer, status=201)

    def _check_token(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            raise web.HTTPUnauthorized(text='{"message": "Bad credentials"}', content_type="application/json")
