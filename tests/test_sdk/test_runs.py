"""One-shot runs."""

from tests.support.waiting import eventually


def test_python_with_several_files_in_a_read_only_workspace(one_client):
    main = "import os, sys, lib.util\nprint(lib.util.X, sys.argv[1], os.environ['A'], input())\nopen('new', 'w')"
    files = {"main.py": main, "lib/util.py": "X = 42"}
    result = one_client.run(
        files, args=["a b"], env={"A": "é"}, stdin="typed\n", read_only=True, memory="256Mi", timeout=600
    )
    assert (result.stdout, result.exit_code) == ("42 a b é typed\n", 1)
    assert "Read-only file system" in result.stderr
    eventually(lambda: not one_client.boxes.list("boxwright.dev/run"))


def test_a_chosen_interpreter_and_a_timeout(client):
    result = client.run({"a": "", "job": "sleep 1000"}, "job", interpreter="sh", timeout=0.5, memory="256Mi")
    assert (result.timed_out, result.signal) == (True, 9)
