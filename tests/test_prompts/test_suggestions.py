"""The helper that suggests non-interactive forms, and its parser."""

import random
import shlex
import subprocess

import pytest
from typer.testing import CliRunner

from boxwright.cli.main import app
from boxwright.sdk import suggest_non_interactive
from boxwright.sdk.non_interactive.words import simple_commands

QUIET = "DEBIAN_FRONTEND=noninteractive"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("apt-get update && apt-get install jq", f"apt-get update && {QUIET} apt-get install -y jq"),
        ("sudo -u root apt -o A=b remove x >log 2>&1", f"sudo -u root env {QUIET} apt -o A=b remove -y x >log 2>&1"),
        ("timeout -k 1 5m /usr/bin/dnf install x", "timeout -k 1 5m /usr/bin/dnf -y install x"),
        ("if true; then (zypper in x); fi", "if true; then (zypper --non-interactive in x); fi"),
        ("pacman -Syu", "pacman --noconfirm -Syu"),
        ("python3.12 -m pip uninstall x # pip uninstall", "python3.12 -m pip uninstall -y x # pip uninstall"),
        ("conda env remove -n x", "conda env remove -y -n x"),
        ("npx tool -y", "npx --yes tool -y"),
        ("npm create app -- --yes", "npm create --yes app -- --yes"),
        ("gem uninstall -v 1 x", "gem uninstall --executables -v 1 x"),
        ("gem uninstall -i lib x", "gem uninstall --executables --all -i lib x"),
        ("gem uninstall -i lib", "gem uninstall --executables -i lib"),  # With --all, every gem would go.
        ("gem uninstall $GEMS", "gem uninstall --executables $GEMS"),
        (f"{QUIET} sudo apt install -y x", f"{QUIET} sudo env {QUIET} apt install -y x"),
        ("microdnf --enablerepo a install x", "microdnf -y --enablerepo a install x"),
        ("docker compose -f a.yaml rm", "docker compose -f a.yaml rm -f"),
        ("docker-compose -f a.yaml rm", "docker-compose -f a.yaml rm -f"),
        ("git -C pull pull", "GIT_TERMINAL_PROMPT=0 git -C pull pull --no-edit"),
        ("git rebase --continue", "GIT_EDITOR=true git rebase --continue"),
        ("docker --context a image prune -a", "docker --context a image prune -f -a"),
        ('rm -rI "$HOME/a b" *.o -- -i', 'rm -rf "$HOME/a b" *.o -- -i'),
        ("rm -f --interactive=once x", "rm -f -f x"),
        ("rm -- -f", "rm -f -- -f"),
        (["rm", "a; $(b)"], "rm -f 'a; $(b)'"),
    ],
)
def test_a_suggestion_changes_only_what_it_notes(command, expected):
    suggestion = suggest_non_interactive(command)
    assert (suggestion.command, bool(suggestion.notes)) == (expected, True)
    assert suggest_non_interactive(suggestion.command) is None


@pytest.mark.parametrize(
    "command",
    [
        *("", "sudo", "ls -i", "apk add x", "npm install", "apt-get update", "git commit", "docker run rm"),
        *("echo rm -i x", "echo 'a; rm x'", "cat > rm", "dnf --assumeno remove x", f"{QUIET} apt-get -qy install x"),
        *("cat <<END\nrm x\nEND", "echo $(rm x)", "echo `a; rm x`", "rm 'x", "a=(rm x)", "case a in rm) ;; esac"),
    ],
)
def test_there_is_none_where_nothing_asks_or_the_script_is_not_understood(command):
    assert suggest_non_interactive(command) is None


def quoted(chance, word):
    """Each character in one of the ways that a shell takes it literally."""
    ways = [shlex.quote, lambda each: '"' + "\\" * (each in '"\\$`') + each + '"', lambda each: "\\" + each]
    return "".join(chance.choice(ways[:2] if each == "\n" else ways)(each) for each in word) or "''"


def test_the_parser_finds_the_words_that_a_real_shell_does():
    chance, script, expected = random.Random(8), "", []
    for _ in range(300):
        words = ["".join(chance.choices("a-=;&|()<>#$`'\"\\ \t\né*{}", k=chance.randrange(5))) for _ in range(3)]
        gaps = chance.choices([" ", "\t ", " \\\n ", " 2>&1 ", " </dev/null "], k=3)
        script += "printf '%s\\0'" + "".join(gap + quoted(chance, word) for gap, word in zip(gaps, words, strict=True))
        script += chance.choice([";", "\n", " && ", " # rm ' x\n"])
        expected += words
    script += ":"
    printed = subprocess.run(["sh", "-c", script], capture_output=True, check=True).stdout.decode().split("\0")[:-1]
    found = [word for command in simple_commands(script) for word in command[2:]]
    assert [word.value for word in found] == printed == expected
    assert [simple_commands(script[word.start : word.end])[0][0].value for word in found] == expected


def test_any_text_gets_a_final_suggestion_that_keeps_its_operands_or_none():
    chance, suggested = random.Random(8), 0
    programs = ["rm", "apt-get install", "git pull", "sudo", "env A=b", "npx", "pip", "docker image prune", "timeout"]
    others = [
        "-i",
        "-y",
        "-o",
        "--",
        "x",
        "'x y'",
        ";",
        "&&",
        "|",
        "(",
        ")",
        "\n",
        ">",
        "#",
        "'",
        "$(",
        "\\",
        "uninstall",
    ]
    for _ in range(3000):
        script = " ".join(chance.choice(chance.choice([programs, others])) for _ in range(chance.randrange(8)))
        if suggestion := suggest_non_interactive(script):
            suggested += 1
            before, after = simple_commands(script), simple_commands(suggestion.command)
            for old, new in zip(before, after, strict=True):
                remaining = iter(word.value for word in new)
                assert all(word.value in remaining for word in old if word.value != "-i"), script
            assert suggest_non_interactive(suggestion.command) is None, script
    assert suggested > 300


def test_the_command_line_prints_it():
    assert CliRunner().invoke(app, ["suggest", "rm", "-i", "a b"]).stdout == "rm -f 'a b'\n"
    assert CliRunner().invoke(app, ["suggest", "ls -l"]).exit_code == 1
