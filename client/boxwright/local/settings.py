"""The settings that the local cluster gives its components: the user's own, and what only the cluster knows."""

from pathlib import Path

from boxwright.crds.settings import BrokerSettings, GatewaySettings, PresetOptions, Settings, SettingsError
from boxwright.local.artifacts import Artifacts
from boxwright.local.errors import LocalClusterError
from boxwright.local.home import Home
from boxwright.local.ports import LOOPBACK

REPOSITORY = "boxwright.local/{}"
DECIDED_HERE = {
    "broker": "broker",
    "gateway": "gateway",
    "monitoring": "monitoring",
    "system_namespace": "systemNamespace",
}


def user_settings(home: Home) -> Settings:
    try:
        settings = Settings.load(home.user_settings) if home.user_settings.exists() else Settings()
    except SettingsError as error:
        raise LocalClusterError(str(error)) from error
    for field, key in DECIDED_HERE.items():
        if field in settings.model_fields_set:
            raise LocalClusterError(f"invalid settings in {home.user_settings}: the local cluster sets {key} itself")
    # Components have another working folder, and the home is what the writer of a relative path has in mind.
    layouts = {repository: home.root / folder for repository, folder in settings.layouts.items()}
    kit = settings.node.kit_dir and home.root / settings.node.kit_dir
    return settings.replace(layouts=layouts, node=settings.node.replace(kit_dir=kit))


def complete(settings: Settings, artifacts: Artifacts, broker_port: int, gateway_port: int) -> Settings:
    images = {"base": artifacts.base_image} | {name: preset.layout for name, preset in artifacts.presets.items()}
    options = {name: PresetOptions.model_validate(preset.options) for name, preset in artifacts.presets.items()}
    for name, own in settings.preset_options.items():  # Asking for spares leaves the preset's other options be.
        given = {field: getattr(own, field) for field in own.model_fields_set}
        options[name] = options.get(name, own).replace(**given)
    return settings.replace(
        broker=BrokerSettings(url=f"https://{LOOPBACK}:{broker_port}", host=LOOPBACK, port=broker_port),
        gateway=GatewaySettings(url=f"http://{LOOPBACK}:{gateway_port}", host=LOOPBACK, port=gateway_port),
        presets={name: f"{REPOSITORY.format(name)}:latest" for name in images} | settings.presets,
        preset_options=options,
        layouts={REPOSITORY.format(name): layout for name, layout in images.items()} | settings.layouts,
        # Nodes share this machine, so each takes any free port.
        # The components share a private working folder, and a socket's path may be only 107 bytes long.
        node=settings.node.replace(port=0, socket_dir=Path(), kit_dir=settings.node.kit_dir or artifacts.kit),
    )
