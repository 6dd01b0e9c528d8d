import json

from tests.support.waiting import eventually


def test_the_life_of_a_box(cli, client):
    options = ["--name", "web", "-l", "app=web", "-e", "A=b", "--ttl", "1h", "--set", "security.noNewPrivileges=true"]
    with cli.start("events", "web", "-o", "json") as events:
        assert json.loads(events.stdout.readline())["type"] == "synced"
        assert cli.text("run", "-d", *options, "base", "sh", "-c", "echo one; echo $A; sleep 1000") == "web\n"
        assert json.loads(events.stdout.readline())["type"] == "created"
        events.terminate()
    client.boxes.ref("web").attach().wait_for_output("b")
    assert cli.text("logs", "web", "--tail", "1") == "b\n"

    header, row = cli.text("ls", "-l", "app=web").splitlines()
    assert (header.split()[:2], row.split()[:2]) == (["NAME", "STATUS"], ["web", "running"])
    assert cli.text("top", "-l", "app=web").splitlines()[1].startswith("web ")
    (spec,) = (box["spec"] for box in cli.json("inspect", "web"))
    assert (spec["lifecycle"]["ttl"], spec["security"]["noNewPrivileges"]) == ("1h", True)

    assert cli.json("stop", "web")[0]["status"] == "stopped"
    assert cli.json("restart", "web", "--set", "resources.pids=99")[0]["spec"]["resources"]["pids"] == 99

    removed = cli("rm", "missing", "web", code=1)
    assert (removed.stdout, b"missing" in removed.stderr) == (b"web\n", True)
    assert cli.text("rm", "-f", "web") == ""


def test_run_passes_on_the_code_and_leaves_nothing(cli, client):
    options = ["--rm", "-i", "-l", "run=once", "-m", "256Mi"]
    assert cli.text("run", *options, "base", "sh", "-c", "cat; exit 4", input=b"hi", code=4) == "hi"
    assert client.boxes.list({"run": "once"}) == []


def test_a_local_script(cli, client, tmp_path):
    (tmp_path / "main.py").write_text("import sys, helper\nprint(helper.X, sys.argv[1:])\nsys.exit(5)")
    (tmp_path / "helper.py").write_text("X = 'é'")
    options = ["-m", "256Mi", "--timeout", "10m", "--with", tmp_path / "helper.py"]
    assert cli.text("script", *options, tmp_path / "main.py", "-v", code=5) == "é ['-v']\n"
    eventually(lambda: not client.boxes.list("boxwright.dev/run"))


def test_a_script_whose_output_is_cut_fails(cli, tmp_path):
    (tmp_path / "loud.sh").write_text("head -c 9M /dev/zero")
    assert (
        b"output was dropped" in cli("script", "-m", "256Mi", "--timeout", "10m", tmp_path / "loud.sh", code=125).stderr
    )


def test_a_bad_option_makes_no_box(cli):
    assert "memory" in cli.complaint("create", "--name", "bad", "--memory", "lots")
    assert "NAME=VALUE" in cli.complaint("create", "--name", "bad", "--label", "x", code=2)
    assert "bad" not in cli.text("ls", "-q").split()
