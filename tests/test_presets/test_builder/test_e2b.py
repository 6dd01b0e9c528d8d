import httpx
import pytest
from e2b import BuildException, Sandbox, Template

from tests.support.e2b import PATIENT, e2b_variables_for, pointed_at
from tests.support.waiting import eventually

SMALL = {"cpu_count": 1, "memory_mb": 512, **PATIENT}


@pytest.fixture(autouse=True)
def _pointed(cluster):
    with pointed_at(e2b_variables_for(cluster)):
        yield


def test_a_template_is_built_started_and_built_upon(cluster, busybox, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/it's $HOME").write_text("copied\n")
    template = (
        Template(file_context_path=tmp_path)
        .from_image(busybox)
        .set_envs({"WORD": 'a "b" \\'})
        .copy("src/it's $HOME", "/home/user/a b")
        .run_cmd("cat >/by <<EOF\n$(id -un) wrote\nEOF\ncat /by", user="root")
        .set_start_cmd("echo started >up; sleep 9999", "test -e up")
    )
    entries = []
    assert not Template.exists("My_App:v1")
    built = Template.build(template, "My_App:v1", on_build_logs=entries.append, **SMALL)
    assert [entry.message for entry in entries].count("root wrote") == 1
    assert Template.exists("My_App:v1")
    with Sandbox.create("My_App:v1", **PATIENT) as sandbox:
        said = sandbox.commands.run('id -un; pwd; echo "$WORD"; stat -c %U "a b"; cat "a b" up', timeout=0).stdout
    assert said == 'user\n/home/user\na "b" \\\nuser\ncopied\nstarted\n'

    # Another test builds on an Image, so the plan will do.
    Template.build_in_background(Template().from_template("My_App:v1").run_cmd("true"), "child", **SMALL)
    (base,) = eventually(lambda: cluster.get("images", "child", "default").get("status", {}).get("plan"))["bases"]
    assert base["version"]["digest"] == cluster.get("images", built.template_id, "default")["status"]["digest"]
    assert Template.delete("child")
    assert not Template.delete("child")


def test_a_build_that_fails_says_why(registry):
    with pytest.raises(BuildException, match="absent:1"):
        Template.build(Template().from_image(f"{registry.host}/absent:1"), "baseless", **SMALL)
    assert Template.delete("baseless")


def test_what_cannot_be_built_is_refused_by_name(cluster, busybox):
    for template, options, complaint in [
        (Template().from_template("absent"), {}, "no template 'absent'"),
        (Template().from_image(busybox, "name", "password"), {}, "registry credentials"),
        (Template().from_image(f"{busybox}\nRUN true"), {}, "not an image reference"),
        (Template().from_image(busybox).set_user("root\nRUN true"), {}, "is no user"),
        (Template().from_image(busybox), {"tags": ["a", "b"]}, "several tags"),
    ]:
        with pytest.raises(BuildException, match=complaint):
            Template.build(template, "refused", **options)
    assert not Template.exists("refused")


def test_an_upload_link_is_good_for_its_own_file_only(cluster):
    with httpx.Client(trust_env=False) as http:
        link = http.get(f"{cluster.url}/templates/t/files/{'a' * 64}", headers={"X-API-Key": cluster.api_key}).json()
        assert link["url"].startswith(cluster.url)
        assert http.put(link["url"].replace("a" * 64, "b" * 64), content=b"").status_code == 401
