from tests.test_sdk.test_files import make_tree, snapshot


def test_a_tree_in_and_out(cli, folder, tmp_path):
    source = make_tree(tmp_path / "a:b")
    assert cli.json("cp", source, f"shared:{folder}")["files"] == 2
    assert cli("cp", f"shared:{folder}", tmp_path / "copy").stderr == b""
    assert snapshot(tmp_path / "copy") == snapshot(source)
    assert "run.sh" in cli.complaint("cp", "--no-overwrite", f"shared:{folder}/.", tmp_path / "copy")


def test_through_standard_input_and_output(cli, folder):
    cli("cp", "-", f"shared:{folder}/f", input=bytes(range(256)))
    assert cli("cp", f"shared:{folder}/f", "-").stdout == bytes(range(256))


def test_a_link_that_leads_out_is_named_harmlessly(cli, box, folder, tmp_path):
    box.files.mkdir(folder)
    box.exec(["ln", "-s", "/etc", f"{folder}/\x1b[2J[red]"]).check()
    assert r"left out \x1b[2J[red]," in cli.complaint("cp", f"shared:{folder}", tmp_path / "out", code=0)
    assert list((tmp_path / "out").iterdir()) == []


def test_one_side_must_be_a_box(cli):
    assert "BOX:PATH" in cli.complaint("cp", "a", "b", code=2)
