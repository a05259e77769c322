import json
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from stavos.client import Client
from stavos.serving.connection import Credentials
from tests.processes import (
    Servers,
    certificates,
    eventually,
    free_address,
    health,
    program,
    require_private_network,
    start_s3,
)

DEPLOY = Path(__file__).parents[2] / "deploy"
TOKEN = "a-token-of-some-length"


def built(overlay):
    text = subprocess.check_output(
        [program("kustomize"), "build", DEPLOY / "k8s" / "overlays" / overlay]
    )
    return list(yaml.safe_load_all(text))


def of_kind(documents, kind):
    return {one["metadata"]["name"]: one for one in documents if one["kind"] == kind}


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    require_private_network()
    folder = tmp_path_factory.mktemp("kubernetes")
    files, etcd, peer, api = certificates(folder), free_address(), free_address(), free_address()
    (folder / "tokens").write_text(f"{TOKEN},admin,1,system:masters\n")

    def call(*arguments, documents=()):
        access = [
            "--server",
            f"https://{api}",
            "--token",
            TOKEN,
            "--certificate-authority",
            files["tls_ca"],
        ]
        command = [program("kubectl"), *access, "--cache-dir", folder / "cache", *arguments]
        return subprocess.run(
            command,
            input=yaml.safe_dump_all(documents),
            text=True,
            capture_output=True,
            check=False,
        )

    with Servers(folder) as servers:
        urls = {"listen-client-urls": etcd, "advertise-client-urls": etcd, "listen-peer-urls": peer}
        servers.run(
            [
                program("etcd"),
                "--data-dir",
                folder / "etcd",
                *(f"--{k}=http://{v}" for k, v in urls.items()),
            ],
            etcd,
        ).ready()
        options = {
            "etcd-servers": f"http://{etcd}",
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": api.split(":")[1],
            "tls-cert-file": files["tls_cert"],
            "tls-private-key-file": files["tls_key"],
            "token-auth-file": folder / "tokens",
            "service-account-issuer": "stavos",
            "service-account-key-file": files["tls_key"],
            "service-account-signing-key-file": files["tls_key"],
        }
        servers.run(
            [program("kube-apiserver"), *(f"--{k}={v}" for k, v in options.items())], api
        ).ready()
        eventually(lambda: call("get", "--raw", "/readyz").returncode == 0)
        assert call("apply", "-f", DEPLOY / "k8s" / "base" / "namespace.yaml").returncode == 0
        yield call


def dry_run(kubectl, documents):
    options = "--server-side", "--dry-run=server", "--validate=strict", "--warnings-as-errors"
    return kubectl("apply", *options, "-f", "-", documents=documents)


def test_the_cpu_overlay_is_accepted_and_mistakes_are_not(kubectl):
    documents = built("cpu")
    result = dry_run(kubectl, documents)
    assert result.returncode == 0, result.stderr
    pod = of_kind(documents, "Deployment")["sta"]["spec"]["template"]["spec"]
    pod["securityContext"]["runAsNonRoot"] = False
    assert "PodSecurity" in dry_run(kubectl, documents).stderr
    pod["containers"][0]["comand"] = []
    assert "comand" in dry_run(kubectl, documents).stderr


def test_the_gpu_overlay_is_accepted(kubectl, data):
    assert (
        kubectl("apply", "--server-side", "-f", data / "k8s" / "ray.io_rayservices.yaml").returncode
        == 0
    )
    eventually(lambda: kubectl("get", "rayservices").returncode == 0)
    documents = built("gpu")
    # The operator's pods are checked as templates of their own.
    cluster = of_kind(documents, "RayService")["segmenter"]["spec"]["rayClusterConfig"]
    for index, group in enumerate([cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]):
        metadata = {"name": f"ray-{index}", "namespace": "stavos"}
        documents.append(
            {
                "apiVersion": "v1",
                "kind": "PodTemplate",
                "metadata": metadata,
                "template": group["template"],
            }
        )
    result = dry_run(kubectl, documents)
    assert result.returncode == 0, result.stderr


@pytest.mark.skipif(not find_spec("ray"), reason="needs the [ray] extra")
def test_the_serve_config_fits_rays_schema():
    config = yaml.safe_load(
        of_kind(built("gpu"), "RayService")["segmenter"]["spec"]["serveConfigV2"]
    )
    script = """
import json, pkgutil, sys
from ray.serve.schema import ServeDeploySchema
(application,) = ServeDeploySchema(**json.loads(sys.argv[1])).applications
print(type(pkgutil.resolve_name(application.import_path)(application.args)).__name__)
"""
    assert (
        subprocess.check_output(
            [sys.executable, "-c", script, json.dumps(config)], text=True
        ).strip()
        == "Application"
    )


def test_each_containers_own_command_and_environment(servers, postgres, small_video, tmp_path):
    documents, files = built("cpu"), certificates(tmp_path / "tls")
    deployments = of_kind(documents, "Deployment")
    hosts = {name: f"127.0.0.{index}" for index, name in enumerate(deployments, 2)}
    sources = {name: one["data"] for name, one in of_kind(documents, "ConfigMap").items()}
    sources["stavos-token"] = {"token": TOKEN}
    sources["stavos-storage"] = start_s3(servers, "stavos") | {
        "STAVOS_DATABASE": postgres.new_database()
    }

    def environment(container, host):
        """As the kubelet builds it, with the mount and the cluster's DNS stood in for."""
        values = {}
        for source in container["envFrom"]:
            values |= sources[next(iter(source.values()))["name"]]
        for one in container.get("env", ()):
            secret = one.get("valueFrom", {}).get("secretKeyRef")
            value = sources[secret["name"]][secret["key"]] if secret else one.get("value", host)
            values[one["name"]] = re.sub(r"\$\((\w+)\)", lambda name: values[name[1]], value)
        for key, value in values.items():
            value = re.sub(r"dns:///(\w+)", lambda name: f"dns:///{hosts[name[1]]}", value)
            values[key] = re.sub("^/tls", str(tmp_path / "tls"), value)
        return values | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}

    started = []
    for name, deployment in deployments.items():
        pod = deployment["spec"]["template"]["spec"]
        for container in pod.get("initContainers", ()):
            subprocess.run(
                container["command"],
                env=environment(container, hosts[name]),
                check=True,
                cwd=tmp_path,
            )
        (container,) = pod["containers"]
        probe = f"{hosts[name]}:{container['readinessProbe']['grpc']['port']}"
        started.append(
            (
                servers.run(
                    container["command"],
                    probe,
                    env=environment(container, hosts[name]),
                    cwd=tmp_path,
                ),
                container,
            )
        )
    for process, container in started:
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert (
                health(process.ready().address, container[probe]["grpc"].get("service", ""))
                == "SERVING"
            )
    with Client(f"{hosts['gateway']}:50051", Credentials(TOKEN, files["tls_ca"])) as client:
        assert client.analyze(small_video).summary.status == "beating"
    assert not (tmp_path / "stavos-state").exists()


def test_the_compose_command_parses():
    from stavos.cli import build_parser

    command = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["stavos"]["command"]
    scraped = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())
    (target,) = scraped["scrape_configs"][0]["static_configs"][0]["targets"]
    assert build_parser().parse_args(command[1:]).metrics_listen == target


def test_the_gpu_overlay_fits_what_kuberay_does():
    deploy = Path(__file__).parents[2] / "deploy/k8s"
    service, policy = yaml.safe_load_all((deploy / "overlays/gpu/ray-service.yaml").read_text())
    (head,) = service["spec"]["rayClusterConfig"]["headGroupSpec"]["template"]["spec"]["containers"]
    served = {
        (one["name"], one["port"]) for one in service["spec"]["serveService"]["spec"]["ports"]
    }
    assert served <= {(one["name"], one["containerPort"]) for one in head["ports"]}
    admitted = [one["podSelector"]["matchLabels"] for one in policy["spec"]["ingress"][0]["from"]]
    assert {"app.kubernetes.io/component": "kuberay-operator"} in admitted


def test_the_fewest_gateways_can_fill_every_replica():
    pytest.importorskip("ray")
    from stavos.services.segmenter.ray_replica import TARGET_CLIPS

    deploy = Path(__file__).parents[2] / "deploy/k8s"
    workers, gateways, replicas = (
        int(re.search(pattern + r"(\d+)", (deploy / name).read_text())[1])
        for name, pattern in (
            ("base/kustomization.yaml", "STAVOS_WORKERS="),
            ("base/gateway.yaml", "minReplicas: "),
            ("overlays/gpu/ray-service.yaml", "cuda, replicas: "),
        )
    )
    assert workers * gateways >= TARGET_CLIPS * replicas
