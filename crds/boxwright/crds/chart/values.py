"""What a user may set in the chart, besides the settings that it passes on to the components."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from boxwright.crds.resource import Model
from boxwright.crds.settings import Settings
from boxwright.crds.units import GIB, Quantity

# The chart works these settings out from its other values, so they are not offered.
DECIDED_BY_THE_CHART = (
    "systemNamespace",
    "broker",
    "gateway",
    "monitoring.host",
    "node.budget",
    "node.kitDir",
    "node.socketDir",
    "node.vmm",
    "tunnels.gatewayLabels",
)

_OR_NUMBER: dict[str, Any] = {"type": ["string", "number"]}

AsInKubernetes = dict[str, Any]
Amount = Annotated[str, Field(pattern=r"^[0-9]+([.][0-9]+)?(m|[KMGT]i|[kMGT])?$", json_schema_extra=_OR_NUMBER)]
Digest = Annotated[str, Field(pattern="^sha256:[0-9a-f]{64}$")]
HostName = Annotated[str, Field(pattern=r"^[a-z0-9]+([-.]+[a-z0-9]+)*$")]


class _Section(Model):
    model_config = ConfigDict(extra="forbid")


class ImageValues(_Section):
    registry: str = Field(
        "localhost", pattern=r"^[^\s@]*[^\s@/]$", description="Where `boxwright` and `boxwright-node` were pushed."
    )
    tag: str | None = Field(None, pattern=r"^\w[\w.-]*$", description="The chart's `appVersion` unless set.")
    control_digest: Digest | None = Field(None, description="Pins the image `boxwright`.")
    node_digest: Digest | None = Field(None, description="Pins the image `boxwright-node`.")
    pull_policy: Literal["IfNotPresent", "Always", "Never"] = Field("IfNotPresent", description="As in a Pod.")
    pull_secrets: list[str] = Field([], description="Names of Secrets to pull these two images with.")


class PresetValues(_Section):
    enabled: list[Annotated[str, Field(pattern="^[a-z]+$")]] = Field(
        [], description="Those to offer, such as `[code, browser]`. Each has the image `boxwright-NAME`."
    )


class CrdValues(_Section):
    enabled: bool = Field(True, description="Install and upgrade the CRDs. An uninstall always leaves them.")


class Resources(_Section):
    requests: dict[str, Amount] = Field({"cpu": "100m", "memory": "256Mi"}, description="As in a container.")
    limits: dict[str, Amount] = Field({}, description="As in a container.")


class _Placed(_Section):
    node_selector: dict[str, str] = Field({}, description="As in a Pod.")
    tolerations: list[AsInKubernetes] = Field([], description="As in a Pod.")


class OperatorValues(_Placed):
    replicas: int = Field(2, ge=1, description="One leads, and the others stand by.")
    resources: Resources = Field(default_factory=Resources, description="Of each replica.")
    priority_class_name: str | None = Field(None, description="As in a Pod.")


class ServiceValues(_Section):
    type: Literal["ClusterIP", "NodePort", "LoadBalancer"] = Field("ClusterIP", description="As in a Service.")
    annotations: dict[str, str] = Field({}, description="For a load balancer's options.")
    node_port: int | None = Field(None, ge=1, le=65535, description="A fixed node port for the API.")
    tunnel_ports: bool = Field(
        False, description="Also carry the ports of TCP and UDP tunnels. `settings.tunnels` must allow at most 100."
    )


class IngressValues(_Section):
    host: HostName | None = Field(None, description="Makes an Ingress for this host and `*.<settings.tunnels.domain>`.")
    class_name: str | None = Field(None, description="As `ingressClassName` in an Ingress.")
    annotations: dict[str, str] = Field({}, description="For the Ingress controller's options.")
    tls_secret_name: str | None = Field(None, description="The certificate for those hosts.")


class GatewayValues(OperatorValues):
    replicas: int = Field(2, ge=1, description="All of them serve.")
    url: str | None = Field(
        None,
        pattern=r"^https?://[^/\s]+$",
        description="Where clients reach the gateway. Unless set, the Ingress over HTTPS, or else the Service.",
    )
    tls_secret_name: str | None = Field(
        None, description="A Secret with `tls.crt`, `tls.key` and perhaps `ca.crt`. The gateway then speaks HTTPS."
    )
    service: ServiceValues = Field(default_factory=ServiceValues, description="For the API on 8080, and for SSH.")
    ingress: IngressValues = Field(default_factory=IngressValues, description="For the API and HTTP tunnels.")


class PoolBudget(_Section):
    cpus: int = Field(ge=1, description="Virtual CPUs of all running boxes.")
    memory: Quantity = Field(description="Memory of all running boxes.")
    disk: Quantity | None = Field(None, description="Disk of all boxes. Nine tenths of the file system unless set.")


class Pool(_Placed):
    budget: PoolBudget = Field(description="What each node offers to boxes. Pods cannot have these CPUs and memory.")


class NodeValues(_Section):
    pools: dict[str, Pool] = Field(
        {"default": Pool(budget=PoolBudget(cpus=8, memory=4 * GIB))},
        json_schema_extra={"propertyNames": {"pattern": "^[a-z0-9]([-a-z0-9]{0,28}[a-z0-9])?$"}},
        description="One DaemonSet for each kind of node. No node may be in two. `default: null` removes that pool.",
    )
    virtual_cpus_per_cpu: int = Field(16, ge=1, description="One CPU is reserved for so many of a budget's.")
    emulation: Literal["Never", "WithoutKVM", "Always"] = Field(
        "Never", description="When to run boxes in QEMU's emulation, which is slow and no security boundary."
    )
    state_dir: str = Field(
        "/var/lib/boxwright", pattern="^(/[^/\\s]+)+$", description="Each node's folder for images and disks."
    )
    resources: Resources = Field(default_factory=Resources, description="Of the agent itself, without its VMs.")


class NetworkPolicyValues(_Section):
    enabled: bool = Field(True, description="Close the operator's and the gateway's pods, but for their own ports.")
    gateway_from: list[AsInKubernetes] = Field([], description="Peers that may reach the gateway. All if empty.")
    metrics_from: list[AsInKubernetes] = Field([], description="Peers that may read their metrics. All if empty.")


class MonitoringValues(_Section):
    pod_monitor: bool = Field(False, description="Make a PodMonitor for all three components.")
    alerts: bool = Field(False, description="Make a PrometheusRule with the alerts.")
    dashboard: bool = Field(False, description="Make a ConfigMap with the dashboard, labelled for Grafana's sidecar.")
    labels: dict[str, str] = Field({}, description="For these three, so that Prometheus and Grafana select them.")
    interval: str = Field("30s", pattern="^[1-9][0-9]*[sm]$", description="Between scrapes.")


class Values(_Section):
    """The values of the chart `charts/boxwright`. An unknown key or a wrong value stops the install."""

    image: ImageValues = Field(default_factory=ImageValues, description="The container images.")
    crds: CrdValues = Field(default_factory=CrdValues, description="The CustomResourceDefinitions.")
    operator: OperatorValues = Field(default_factory=OperatorValues, description="The operator's Deployment.")
    gateway: GatewayValues = Field(default_factory=GatewayValues, description="The gateway's Deployment.")
    node: NodeValues = Field(default_factory=NodeValues, description="The node agents.")
    presets: PresetValues = Field(default_factory=PresetValues, description="The presets besides `base`.")
    network_policy: NetworkPolicyValues = Field(default_factory=NetworkPolicyValues, description="For the pods.")
    monitoring: MonitoringValues = Field(default_factory=MonitoringValues, description="For Prometheus and Grafana.")
    pod_annotations: dict[str, str] = Field({}, description="For the pods of all three components.")
    extra_env: list[AsInKubernetes] = Field([], description="For all three, such as `HTTPS_PROXY` for image pulls.")
    extra_volumes: list[AsInKubernetes] = Field([], description="For all three, as in a Pod.")
    extra_volume_mounts: list[AsInKubernetes] = Field([], description="For all three, as in a container.")
    settings: Settings = Field(default_factory=Settings, description="Passed on to the components.")
