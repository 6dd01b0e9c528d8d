"""The settings of one installation, which all its components read from the same YAML file."""

from pathlib import Path
from typing import Literal, Self

import yaml
from pydantic import ConfigDict, Field, ValidationError

from boxwright.crds.bucket_settings import BucketSettings
from boxwright.crds.network_settings import NetworkSettings
from boxwright.crds.resource import Model
from boxwright.crds.shape import Size
from boxwright.crds.ssh_settings import SshSettings
from boxwright.crds.tunnel_settings import TunnelSettings
from boxwright.crds.units import Quantity
from boxwright.crds.volume_settings import VolumeSettings
from boxwright.crds.warmth import Start, WarmList


class SettingsError(Exception):
    pass


class _Section(Model):
    # A person writes this file, so an unknown key is a typing mistake.
    model_config = ConfigDict(extra="forbid")


class BrokerSettings(_Section):
    url: str = Field(
        "https://boxwright-operator.boxwright-system.svc:8443",
        pattern=r"^https://[^/\s]+$",
        description="Where node agents reach the broker. Its certificate is made out to this host.",
    )
    host: str = Field("0.0.0.0", description="The address that the broker listens on.")
    port: int = Field(8443, ge=1, le=65535, description="The port that the broker listens on.")


class OperatorSettings(_Section):
    lease_seconds: int = Field(
        15, ge=3, le=300, description="How long the leading replica may be silent before another takes over."
    )
    node_grace_seconds: int = Field(
        20, ge=0, description="How long after its Lease of 40 seconds has run out a node counts as lost."
    )


class GatewaySettings(_Section):
    url: str = Field(
        "http://boxwright-gateway.boxwright-system.svc:8080",
        pattern=r"^https?://[^/\s]+$",
        description="Where clients reach the gateway. Users with a kubeconfig are told this.",
    )
    host: str = Field("0.0.0.0", description="The address that the gateway listens on.")
    port: int = Field(8080, ge=1, le=65535, description="The port that the gateway listens on.")
    tls_dir: Path | None = Field(
        None,
        description="A folder with `tls.crt`, `tls.key` and, for a private CA, `ca.crt`. "
        "Unless set, the gateway speaks plain HTTP, and TLS must end in front of it.",
    )


class MonitoringSettings(_Section):
    host: str = Field("0.0.0.0", description="The address that each component listens on.")
    port: int = Field(9464, ge=0, le=65535, description="The port of `/metrics`, `/healthz` and `/readyz`.")


class AuditSettings(_Section):
    arguments: bool = Field(
        True,
        description="Whether audit lines show a command's arguments, with credentials masked, or only its program.",
    )


class BudgetSettings(_Section):
    cpus: int | None = Field(None, ge=0, description="Virtual CPUs of all running boxes. From the host unless set.")
    memory: Quantity | None = Field(None, description="Memory of all running boxes. From the host unless set.")
    disk: Quantity | None = Field(None, description="Disk of all boxes, stopped ones too. From the host unless set.")


class NodeSettings(_Section):
    budget: BudgetSettings = Field(default_factory=BudgetSettings, description="What each node offers to boxes.")
    image_cache_size: Quantity = Field(
        "20Gi", validate_default=True, description="Above this, unused images and templates are evicted."
    )
    vmm: Literal["auto", "cloud-hypervisor", "qemu"] = Field(
        "auto", description="`auto` is Cloud Hypervisor where KVM is usable, and QEMU's emulation elsewhere."
    )
    kit_dir: Path | None = Field(None, description="The folder that holds the guest kit.")
    idle_vmms: int = Field(24, ge=0, description="VMM processes kept started, ready for the next boxes.")
    port: int = Field(7443, ge=0, le=65535, description="Where a node agent listens for gateways. 0 is any free port.")
    socket_dir: Path | None = Field(
        None,
        description="If the gateway and all nodes share one machine: a folder that only they can enter. "
        "They then meet at Unix sockets in it, with no TLS and no relay.",
    )


class PresetOptions(_Section):
    start: Start | None = Field(None, description="As in an Image.")
    warm: WarmList = Field(default_factory=list, description="As in an Image.")
    min_size: Size | None = Field(None, description="As in an Image.")


class Settings(_Section):
    """The operator, the gateway and the node agents read these from the YAML file that `--settings` names."""

    system_namespace: str = Field("boxwright-system", description="Where Boxwright keeps its own objects.")
    registry_mirrors: dict[str, list[str]] = Field(
        default_factory=dict, description="For a registry host, the URLs of mirrors to try before it."
    )
    presets: dict[str, str] = Field(
        default_factory=dict, description="Images that every namespace can use by name: each name's reference."
    )
    preset_options: dict[str, PresetOptions] = Field(
        default_factory=dict,
        description="For a preset's name, its `start`, `warm` and `minSize`, as in an Image's spec.",
    )
    layouts: dict[str, Path] = Field(
        default_factory=dict, description="For a repository name, a local OCI layout folder that serves it."
    )
    operator: OperatorSettings = Field(default_factory=OperatorSettings, description="Failover of replicas and nodes.")
    broker: BrokerSettings = Field(default_factory=BrokerSettings, description="The operator's server for nodes.")
    gateway: GatewaySettings = Field(default_factory=GatewaySettings, description="The server for users.")
    network: NetworkSettings = Field(default_factory=NetworkSettings, description="What boxes may reach, and how.")
    tunnels: TunnelSettings = Field(default_factory=TunnelSettings, description="How boxes' ports are reached.")
    ssh: SshSettings = Field(default_factory=SshSettings, description="How boxes are reached over SSH.")
    volumes: VolumeSettings = Field(default_factory=VolumeSettings, description="Where Volumes may be.")
    bucket: BucketSettings = Field(default_factory=BucketSettings, description="Lets saved state leave its node.")
    node: NodeSettings = Field(default_factory=NodeSettings, description="Settings of every node agent.")
    audit: AuditSettings = Field(default_factory=AuditSettings, description="The log of who ran what in which box.")
    monitoring: MonitoringSettings = Field(default_factory=MonitoringSettings, description="Metrics and probes.")

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate(yaml.safe_load(path.read_bytes()) or {})
        except (OSError, yaml.YAMLError) as error:
            raise SettingsError(f"cannot read the settings in {path}: {error}") from error
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc'])) or 'the file'}: {fault['msg']}" for fault in error.errors())
            raise SettingsError(f"invalid settings in {path}: {'; '.join(faults)}") from error
