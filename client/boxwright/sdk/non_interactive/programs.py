"""What makes each program stop asking."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

# Programs that run another, each with those of its options that take a value.
WRAPPERS = {
    "sudo": ("-u", "-g", "-C", "-D", "-p", "--user", "--group"),
    "doas": ("-u",),
    "env": ("-u", "-C", "--unset", "--chdir"),
    "exec": (),
    "nice": ("-n",),
    "nohup": (),
    "time": (),
    "timeout": ("-k", "-s", "--kill-after", "--signal"),
}


@dataclass(frozen=True)
class Advice:
    note: str
    variable: str = ""
    option: str = ""
    after: int = 0  # The index of the word that the option follows.
    replacements: Mapping[int, str] = field(default_factory=dict)  # By index.


@dataclass(frozen=True)
class Rule:
    programs: str
    commands: str  # Joined by commas. Empty for any.
    remedy: str  # An option, or a variable with its value.
    effect: str = "answers yes"
    unless: str = ""  # Other options that settle the question, either way.
    leads: bool = False  # The option belongs before the command.
    needs_name: bool = False  # Without an operand, the option would apply to everything.


_APT = "install,reinstall,remove,purge,upgrade,dist-upgrade,full-upgrade,autoremove,autopurge,build-dep"
_DNF = "install,reinstall,remove,erase,update,upgrade,downgrade,autoremove,distro-sync,groupinstall,group,swap"
_PRUNE = ",".join(f"{kind} prune" for kind in ("system", "container", "image", "volume", "network"))
_FAILS = "fails where it would ask"
_DEFAULTS = "takes the default answers"
_KEEPS_MESSAGE = "keeps the proposed message"

RULES = (
    Rule("apt apt-get aptitude", _APT, "-y", unless="--yes --assume-yes --assume-no --trivial-only"),
    Rule("apt apt-get aptitude", _APT, "DEBIAN_FRONTEND=noninteractive", "has packages take their default settings"),
    Rule("dpkg-reconfigure", "", "DEBIAN_FRONTEND=noninteractive", _DEFAULTS, "-f --frontend"),
    Rule("add-apt-repository apt-add-repository", "", "-y", unless="--yes"),
    Rule("dnf dnf5 microdnf yum", _DNF, "-y", unless="--assumeyes --assumeno", leads=True),
    Rule("zypper", "", "--non-interactive", _DEFAULTS, "-n -y --no-confirm", leads=True),
    Rule("pacman", "", "--noconfirm", _DEFAULTS, "--confirm -Q --query"),
    Rule("pip", "uninstall", "-y", unless="--yes"),
    Rule("pip", "install,download,wheel", "--no-input", _FAILS),
    Rule("conda mamba micromamba", "install,create,update,remove,uninstall,clean,env remove", "-y", unless="--yes"),
    Rule("poetry", "init,install,add,remove,update", "--no-interaction", _DEFAULTS, "-n"),
    Rule("npm", "init,create,exec,x", "--yes", unless="-y --no --no-yes"),
    Rule("npx", "", "--yes", unless="-y --no --no-yes --no-install"),
    Rule("yarn", "init", "-y", unless="--yes"),
    Rule("gem", "uninstall", "--executables", "also removes its programs", "-x --no-executables"),
    Rule("gem", "uninstall", "--all", "removes every version", "-a -v --version", needs_name=True),
    Rule("composer", "", "--no-interaction", _DEFAULTS, "-n"),
    Rule("cpan", "", "PERL_MM_USE_DEFAULT=1", _DEFAULTS),
    Rule("git", "clone,fetch,pull,push,ls-remote,submodule", "GIT_TERMINAL_PROMPT=0", f"{_FAILS} for a login"),
    Rule("git", "merge,pull,revert", "--no-edit", _KEEPS_MESSAGE, "-e --edit --abort --continue --quit --skip"),
    Rule("git", "log,diff,show,blame,branch,reflog", "--no-pager", "prints it all at once", "-P", leads=True),
    Rule("docker podman", _PRUNE, "-f", unless="--force"),
    Rule("docker", "builder prune,buildx prune", "-f", unless="--force"),
    Rule("docker", "plugin install", "--grant-all-permissions"),
    Rule("docker-compose", "rm", "-f", unless="--force"),
)

# Options before the command that take the next word as their value.
_TAKES_VALUE = {
    **dict.fromkeys(("apt", "apt-get", "aptitude"), ("-o", "-c", "-t", "--option", "--target-release")),
    **dict.fromkeys(("dnf", "dnf5", "microdnf", "yum"), ("-c", "-x", "--enablerepo", "--disablerepo", "--setopt")),
    "docker": ("-H", "-c", "-l", "--host", "--context", "--config", "--log-level"),
    "docker-compose": ("-f", "-p", "--file", "--project-name"),
    "gem": ("-i", "-n", "--install-dir", "--bindir", "--platform", "--config-file"),
    "git": ("-C", "-c", "--git-dir", "--work-tree"),
    "npm": ("-w", "--prefix", "--workspace"),
    "npx": ("-p", "--package"),
    "pip": ("--python", "--proxy", "--cache-dir", "--log"),
    "poetry": ("-C", "--directory"),
}
_NAME = re.compile(r"\w[\w.:-]*")  # Unlike a variable or a glob, it cannot expand to nothing.
_CLUSTER = re.compile(r"-[A-Za-z]+")


def first_operand(words: Sequence[str], index: int, takes_value: Collection[str]) -> int:
    while index < len(words) and words[index].startswith("-"):
        index += 1 + (words[index] in takes_value)
    return index


def advise(words: Sequence[str], variables: Collection[str]) -> Iterator[Advice]:
    """`words` begin with the program. `variables` are those that the command sets for it."""
    if not words:
        return
    program, at = re.sub(r"^(pip|python)[\d.]*$", r"\1", words[0].rpartition("/")[2]), 0
    if program == "python" and words[1:3] == ["-m", "pip"]:
        program, at = "pip", 2
    elif program == "docker" and words[1:2] == ["compose"]:
        program, at = "docker-compose", 1
    takes_value = _TAKES_VALUE.get(program, ())
    command = first_operand(words, at + 1, takes_value)
    # What follows npx's operand belongs to the program that it runs.
    own = words[: command if program == "npx" else words.index("--") if "--" in words else None]
    # Before Compose's command, -f names a file.
    options = _options([word for index, word in enumerate(own) if index > command or word not in takes_value])
    for rule in RULES:
        if program in rule.programs.split() and (last := _end_of_command(rule, words, command, at)) is not None:
            name, is_variable, _ = rule.remedy.partition("=")
            note = f"{program}: {rule.remedy} {rule.effect}"
            if name in variables or options & {name, *rule.unless.split()}:
                continue
            if rule.needs_name and not _begins_with_a_name(words[first_operand(words, last + 1, takes_value) :]):
                continue
            if is_variable:
                yield Advice(note, variable=rule.remedy)
            else:
                yield Advice(note, option=rule.remedy, after=at if rule.leads else last)
    if program == "rm":
        yield from _for_rm(own, options)
    elif program == "git" and command < len(words) and "GIT_EDITOR" not in variables:
        yield from _for_git_editor(words[command], command, options)


def _options(words: Sequence[str]) -> set[str]:
    clusters = [word[1:] for word in words if _CLUSTER.fullmatch(word)]
    long = {word.partition("=")[0] for word in words if word.startswith("--")}
    return long | {f"-{letter}" for cluster in clusters for letter in cluster}


def _begins_with_a_name(operands: Sequence[str]) -> bool:
    return bool(operands and _NAME.fullmatch(operands[0]))


def _end_of_command(rule: Rule, words: Sequence[str], command: int, program: int) -> int | None:
    if not rule.commands:
        return program
    for names in map(str.split, rule.commands.split(",")):
        if words[command : command + len(names)] == names:
            return command + len(names) - 1
    return None


def _for_rm(words: Sequence[str], options: set[str]) -> Iterator[Advice]:
    """The last of -f and -i wins, so each -i has to go."""
    note = "rm: -f removes without asking, and ignores missing files"
    replacements = {}
    for index, word in enumerate(words):
        if word.startswith("--interactive") and word != "--interactive=never":
            replacements[index] = "-f"
        elif _CLUSTER.fullmatch(word) and "i" in word.lower():
            replacements[index] = re.sub("[iIf]", "", word) + "f"
    if replacements:
        yield Advice(note, replacements=replacements)
    elif not options & {"-f", "--force", "--interactive"}:
        yield Advice(note, option="-f")


def _for_git_editor(command: str, index: int, options: set[str]) -> Iterator[Advice]:
    has_message = options & {"-m", "-F", "-C", "--message", "--file", "--reuse-message", "--no-edit", "-e", "--edit"}
    if command == "commit" and "--amend" in options and not has_message:
        yield Advice(f"git: --no-edit {_KEEPS_MESSAGE}", option="--no-edit", after=index)
    elif command in ("rebase", "merge", "cherry-pick", "revert") and "--continue" in options:
        yield Advice(f"git: GIT_EDITOR=true {_KEEPS_MESSAGE}", variable="GIT_EDITOR=true")
