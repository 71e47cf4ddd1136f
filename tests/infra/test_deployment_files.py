"""That the Compose file and the Kubernetes manifests agree with Dubio's code. Nothing here starts them."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from dubio.cli.app import app
from dubio.infra.kafka.topics import Topic
from dubio.infra.local import recipes
from dubio.infra.local.programs import KAFKA_VERSION
from tests.test_package import LAYERS

INFRA = Path(__file__).parents[2] / "infra"
HOME = re.search(r"DUBIO_HOME=(\S+)", (INFRA / "Dockerfile").read_text())[1]


def documents(name):
    return list(yaml.safe_load_all((INFRA / name).read_text()))


(COMPOSE,) = documents("compose.yaml")
(KUSTOMIZATION,) = documents("kubernetes/kustomization.yaml")
POD = documents("kubernetes/pod.yaml")[0]["spec"]["template"]["spec"]
OBJECTS = {
    (item["kind"], item["metadata"]["name"]): item["spec"]
    for name in KUSTOMIZATION["resources"]
    for item in documents(f"kubernetes/{name}")
}


@dataclass(frozen=True)
class Launch:
    arguments: list[str]
    variables: dict[str, str]
    mounts: list[str]
    probed_ports: set[int]


def compose_launches():
    for name, service in COMPOSE["services"].items():
        if service["image"] == "dubio":
            mounts = [volume.split(":")[1] for volume in service["volumes"]]
            ports = {int(port) for port in re.findall(r":(\d+)/", str(service.get("healthcheck")))}
            yield f"compose {name}", Launch(service["command"], service["environment"], mounts, ports)


def kubernetes_launches():
    shared = dict(line.split("=", 1) for line in KUSTOMIZATION["configMapGenerator"][0]["literals"])
    mounts = [mount["mountPath"] for mount in POD["containers"][0]["volumeMounts"]]
    for (_, name), spec in OBJECTS.items():
        if "template" in spec:
            (container,) = spec["template"]["spec"]["containers"]
            own = {variable["name"]: variable.get("value", "1") for variable in container.get("env", [])}
            numbers = {port["name"]: port["containerPort"] for port in container.get("ports", [])}
            probes = [probe for key, probe in container.items() if key.endswith("Probe")]
            ports = {numbers[(probe.get("httpGet") or probe["tcpSocket"])["port"]] for probe in probes}
            yield f"kubernetes {name}", Launch(container["args"], shared | own, mounts, ports)


LAUNCHES = dict([*compose_launches(), *kubernetes_launches()])


@pytest.fixture
def options(monkeypatch, tmp_path):
    """What the command of a launch would be called with."""

    def parse(name):
        monkeypatch.chdir(tmp_path)
        with monkeypatch.context() as patch:
            for variable, value in {"DUBIO_HOME": HOME, **LAUNCHES[name].variables}.items():
                patch.setenv(variable, value)
            _, bound, _ = app.parse_args(LAUNCHES[name].arguments)
        bound.apply_defaults()
        return bound.arguments

    return parse


@pytest.mark.parametrize("name", LAUNCHES)
def test_command_line_parses_and_has_its_home_on_a_volume(options, name):
    assert str(options(name)["servers"].home) in LAUNCHES[name].mounts


@pytest.mark.parametrize("name", [name for name in LAUNCHES if name.startswith("kubernetes")])
def test_a_pod_keeps_nothing_in_its_home_that_another_needs(options, name):
    servers = options(name)["servers"]
    assert str(servers.shared).startswith("s3://")
    assert servers.database.startswith("postgresql://")
    assert servers.card_key_file.parent == Path("/etc/dubio")
    assert not any("persistentVolumeClaim" in volume for volume in POD["volumes"])


@pytest.mark.parametrize("system", ["compose", "kubernetes"])
def test_every_variable_is_read_by_some_command(system):
    # Dubio passes over a variable that it does not know, so a misspelt one would go unnoticed.
    launches = [launch for name, launch in LAUNCHES.items() if name.startswith(system)]
    known = {
        "DUBIO_" + flag.removeprefix("--").replace("-", "_").upper()
        for launch in launches
        for argument in app[launch.arguments[0]].assemble_argument_collection()
        for flag in argument.names
    }
    given = {
        variable for launch in launches for variable in launch.variables if variable.startswith("DUBIO_")
    }
    assert given - known == set()


@pytest.mark.parametrize("name", [name for name in LAUNCHES if not name.endswith("topics")])
def test_service_listens_where_it_is_probed(options, name):
    given = options(name)
    if name.endswith("console"):
        host, port = given["host"], given["port"]
    else:
        host, port = given["monitoring"].metrics_host, given["monitoring"].metrics_port
    also = {given["port"]} if name == "kubernetes dubio-serve" else set()
    assert (host, {port} | also) == ("0.0.0.0", LAUNCHES[name].probed_ports)


def test_prometheus_scrapes_where_the_services_listen(options):
    *replicated, feedback = documents("monitoring/prometheus.yaml")[0]["scrape_configs"]
    lookups = [(*lookup["names"], lookup["port"]) for job in replicated for lookup in job["dns_sd_configs"]]
    (target,) = feedback["static_configs"][0]["targets"]
    for host, port in [*lookups, target.split(":")]:
        assert options(f"compose {host}")["monitoring"].metrics_port == int(port)


def test_both_systems_name_the_jobs_as_the_alerts_do():
    alerted = set(re.findall(r'job="(.*?)"', (INFRA / "monitoring/alerts.yaml").read_text()))
    assert {
        job["job_name"] for job in documents("monitoring/prometheus.yaml")[0]["scrape_configs"]
    } == alerted
    monitor = OBJECTS["PodMonitor", "dubio"]
    pods = [spec["template"].get("metadata", {}) for spec in OBJECTS.values() if "template" in spec]
    labelled = {pod["labels"][monitor["jobLabel"]] for pod in pods if pod}
    assert labelled & set(monitor["selector"]["matchExpressions"][0]["values"]) == alerted


def test_each_replica_in_kubernetes_spools_to_a_disk_of_its_own(options):
    replicas = OBJECTS["StatefulSet", "dubio-serve"]
    (claim,), (container,) = replicas["volumeClaimTemplates"], replicas["template"]["spec"]["containers"]
    spool = str(options("kubernetes dubio-serve")["servers"].spool)
    assert container["volumeMounts"] == [{"name": claim["metadata"]["name"], "mountPath": spool}]


def test_compose_publishes_on_loopback_only():
    published = [port for service in COMPOSE["services"].values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in published} == {"127.0.0.1"}


def test_compose_mounts_files_that_exist():
    # Docker would make a folder in place of a missing one.
    volumes = [volume for service in COMPOSE["services"].values() for volume in service["volumes"]]
    mounted = {INFRA / volume.split(":")[0] for volume in volumes if volume.startswith(".")}
    assert mounted == set((INFRA / "monitoring").iterdir())


def test_compose_sets_up_kafka_as_dubio_up_does():
    kafka = COMPOSE["services"]["kafka"]
    own = ("listener.security.protocol.map", "log.dirs")
    only_to_be_small = (".num.partitions", ".buffer.size")
    wanted = {
        "KAFKA_" + key.upper().replace(".", "_"): value
        for key, value in recipes._BROKER.items()
        if key not in own and not key.endswith(only_to_be_small)
    }
    assert {name: kafka["environment"].get(name) for name in wanted} == wanted
    assert kafka["image"] == f"apache/kafka:{KAFKA_VERSION}"


def test_keda_watches_the_scorers_group_and_adds_none_that_would_be_idle(options):
    from dubio.stream.kafka.positions import GROUP

    scaling = OBJECTS["ScaledObject", "dubio-scorer"]
    (trigger,) = scaling["triggers"]
    assert (trigger["metadata"]["consumerGroup"], trigger["metadata"]["topic"]) == (GROUP, Topic.TRANSACTIONS)
    assert "replicas" not in OBJECTS[scaling["scaleTargetRef"]["kind"], scaling["scaleTargetRef"]["name"]]
    assert scaling["maxReplicaCount"] <= options("kubernetes dubio-topics")["partitions"]


def test_image_is_built_from_every_folder_of_the_package():
    admitted = re.findall(r"^!(\w+)$", (INFRA / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    assert set(admitted) == {layer for layer in LAYERS if (INFRA.parent / layer).is_dir()}
