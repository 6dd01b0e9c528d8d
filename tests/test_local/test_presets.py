import pytest
import yaml

from boxwright.crds.settings import PresetOptions
from boxwright.local.errors import LocalClusterError
from boxwright.local.home import Home
from boxwright.local.presets import RECIPES, chosen_presets, known_presets
from tests.support.chart import render
from tests.test_chart.test_render import settings_in


def test_a_home_has_only_the_presets_that_it_was_asked_for(tmp_path):
    home = Home(tmp_path)
    assert (chosen_presets(home, []), chosen_presets(home, ["base", "code"])) == ([], ["code"])
    home.presets_file.write_text("code")
    assert chosen_presets(home, []) == ["code"]
    with pytest.raises(LocalClusterError, match=r"no preset 'cod' to add, only .*code"):
        chosen_presets(home, ["cod"])


@pytest.mark.parametrize("name", known_presets())
def test_the_chart_starts_a_preset_as_the_local_cluster_does(name):
    spares = {"presetOptions": {name: {"warm": [{"count": 2}]}}}
    values = {"presets": {"enabled": [name]}, "image": {"registry": "registry.test", "tag": "1"}, "settings": spares}
    settings = settings_in(render(values))
    own = yaml.safe_load((RECIPES / name / "options.yaml").read_text()) or {}
    assert settings.presets[name] == f"registry.test/boxwright-{name}:1"
    assert settings.preset_options[name] == PresetOptions.model_validate(own | spares["presetOptions"][name])
