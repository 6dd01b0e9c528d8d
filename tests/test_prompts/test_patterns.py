import random

import pytest

from boxwright.api.prompts import recognise


@pytest.mark.parametrize(
    ("output", "kind", "answer"),
    [
        ("After this operation, 1 kB will be used.\nDo you want to continue? [Y/n] ", "yes_no", "y"),
        ("Is this ok [y/N]: ", "yes_no", "y"),
        ("Are you sure? [yN] ", "yes_no", "y"),
        ("Proceed ([y]/n)? ", "yes_no", "y"),
        ("Need to install the following packages:\nOk to proceed? (y) ", "yes_no", "y"),
        ("Continue? [y/n/v/...? shows all options] (y): ", "yes_no", "y"),
        ("(1/1) Stage this hunk [y,n,q,a,d,e,?]? ", "yes_no", "y"),
        ("rm: remove write-protected regular file 'password'? ", "yes_no", "y"),
        ("Save the password? [y/N] ", "yes_no", "y"),
        ("Are you sure you want to continue connecting (yes/no/[fingerprint])? ", "yes_no", "yes"),
        ("Are you really sure? ", "yes_no", "yes"),
        ("Type yes to go on:\n", "phrase", "yes"),
        ("Type YES to erase the disk: ", "phrase", "YES"),
        ("Are you sure? (Type 'yes' in capital letters): ", "phrase", "YES"),
        ("Are you sure? Type 'DELETE' to confirm: ", "phrase", "DELETE"),
        ("To continue type in the phrase 'Yes, do as I say!'\n ?] ", "phrase", "Yes, do as I say!"),
        ("  Only 'yes' will be accepted to approve.\n\n  \x1b[1mEnter a value:\x1b[0m ", "phrase", "yes"),
        ("Press [ENTER] to continue or Ctrl-c to cancel.", "enter", ""),
        ("Type yes to revoke the token: ", "phrase", "yes"),
        ("Type 'db-secret' to confirm: ", "phrase", "db-secret"),
        ("Press Enter to create a token", "enter", ""),
        ("Password (press Enter to skip): ", "password", None),
        ("[sudo] password for ada: ", "password", None),
        ("Enter passphrase for key '/root/.ssh/id_ed25519': ", "password", None),
        ("Enter 'ada' password: ", "password", None),
        ("Continue? [Y/n] y\r\nUsername for 'https://git.test': ", "text", None),
        ('Type "help", "copyright", "credits" or "license" for more information.\n>>> ', "text", None),
        ("", "text", None),
    ],
)
def test_the_kind_of_a_prompt(output, kind, answer):
    prompt = recognise(output)
    assert (prompt.kind, prompt.suggested_answer) == (kind, answer)


def test_nothing_is_suggested_for_what_a_terminal_hides():
    assert recognise("Sure? [Y/n] ", hidden=True).suggested_answer is None


def test_the_text_is_what_a_terminal_would_show_last():
    assert recognise("10%\r100%\r\n-\x1b[1G\x1b]0;title\x07\x1b[?2004h\x1b[32mName:\x1b[0m \x1b[7G").text == "Name:"


def test_no_output_brings_a_control_character_into_a_prompt():
    chance = random.Random(8)
    parts = ["\x1b", "[", "]", "m", "\x07", "\r", "\n", "\x9b", "\u202e", "\0", "type ", "'", "yes", "[y/N]", " ", "?"]
    for _ in range(2000):
        prompt = recognise("".join(chance.choices(parts, k=chance.randrange(30))))
        assert (prompt.text + (prompt.suggested_answer or "")).isprintable()
