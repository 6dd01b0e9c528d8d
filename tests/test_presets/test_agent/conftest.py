import pytest

from tests.test_sdk.fixtures import no_ambient_cluster  # noqa: F401


@pytest.fixture
def skill(tmp_path):
    (folder := tmp_path / "some skill").mkdir()
    (folder / "SKILL.md").write_text("---\nname: release-notes\ndescription: Rhymes every release note.\n---\nRhyme.\n")
    return folder
