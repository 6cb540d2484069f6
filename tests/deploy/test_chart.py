"""The chart, installed by Helm on a real API server."""

import json
import secrets
import shutil
import tomllib

import httpx
import pytest

from guestyard import AsyncClient
from tests.deploy.cluster import CHART, CUSTOM_KINDS, EVERYTHING, MINIMAL, RELEASE, ROOT, Cluster, Release
from tests.deploy.pods import Pods, pod_of
from tests.ops.monitoring.prometheus import promtool
from tests.rig.basics import free_port
from tests.rig.model_server import say, shell
from tests.rig.proxmox import TEMPLATE
from tests.rig.redis_server import self_signed
from tests.rig.sentinel import SentinelSet
from tests.worker.visits.rig import seen_in_a_terminal

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

# With what a URL, a shell or TOML would take for its own.
ADMIN_KEY = "a\"d'm$(in)@/#\\-0123456789"
ROLES = ("api", "worker")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    made = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        made.start()
        yield made
    finally:
        made.close()
        shutil.rmtree(made.folder)


@pytest.fixture
def release(cluster):
    return Release(cluster)


@pytest.fixture
async def sentinels(tmp_path):
    made = SentinelSet(tmp_path, 1, password="password", pem=self_signed(tmp_path / "redis.pem"))
    try:
        yield await made.start()
    finally:
        made.close()


def give_secrets(release, pve, more):
    """Gives the settings that point the examples at the stand-in."""
    data = {"proxmox-token": f"{pve.secret}\n", "admin-key": ADMIN_KEY} | more
    release.create("Secret", "guestyard", stringData=data)
    release.create("ConfigMap", "proxmox-ca", data={"ca.pem": pve.certificates.ca_file.read_text()})
    instance = {"url": pve.url, "firewall_seconds": 0, "images": {"ubuntu": {"template": TEMPLATE}}}
    return {"instances": {"pve": instance}}


async def run_job(url, task=None, **fields):
    async with AsyncClient(url, ADMIN_KEY) as client:
        job = await client.wait((await client.submit(task, **fields)).id)
    assert job.state == "done", job.report
    return job


def selects(selector, labels):
    wanted = [(name, [value]) for name, value in selector["matchLabels"].items()]
    wanted += [(each["key"], each["values"]) for each in selector.get("matchExpressions", [])]
    return all(labels.get(name) in values for name, values in wanted)


def restarted(before, after):
    workloads = [key for key in before if key[0] in ("Deployment", "StatefulSet")]
    return {key[1] for key in workloads if before[key]["spec"]["template"] != after[key]["spec"]["template"]}


def check_life(release, files, note="The caps allow 20 guests"):
    """Installs, upgrades and uninstalls. Gives what was installed."""
    assert note in release.deploy("install", files)
    installed = release.objects()
    release.kubectl("create", "--dry-run=server", "-f-", given=release.helm("get", "hooks", RELEASE))

    release.deploy("upgrade", files, {"api": {"replicas": 3}})
    upgraded = release.objects()
    assert (restarted(installed, upgraded), upgraded["Deployment", "api"]["spec"]["replicas"]) == (set(), 3)
    release.deploy("upgrade", files, {"settings": {"limits": {"queued": 2_000_000}}})
    upgraded = release.objects()
    assert restarted(installed, upgraded) == set(ROLES)
    assert '"limits"."queued" = 2000000\n' in upgraded["ConfigMap", RELEASE]["data"]["guestyard.toml"]

    release.helm("uninstall", RELEASE)
    assert release.objects() == {}
    return installed


def test_the_default_values_install_upgrade_and_uninstall_without_a_warning_and_keep_the_blobs(release):
    objects = check_life(release, [], "no worker runs")

    assert [objects["Deployment", role]["spec"]["replicas"] for role in ROLES] == [2, 0]
    settings = tomllib.loads(objects["ConfigMap", RELEASE]["data"]["guestyard.toml"])
    assert settings["keys"]["admin"]["secret_file"].endswith("guestyard/admin-key")
    claim = json.loads(release.kubectl("get", "pvc", "guestyard-blobs", "--output=json"))
    assert (claim["spec"]["accessModes"], "deletionTimestamp" in claim["metadata"]) == (
        ["ReadWriteMany"],
        False,
    )


def test_the_smallest_working_release_does_too(release):
    objects = check_life(release, MINIMAL)
    assert not {kind for kind, _ in objects} & {"Ingress", *CUSTOM_KINDS}
    assert objects["Deployment", "worker"]["spec"]["replicas"] == 2

    workloads = {role: objects["Deployment", role] for role in ROLES} | {
        "redis": objects["StatefulSet", "redis"]
    }
    labels = {name: each["spec"]["template"]["metadata"]["labels"] for name, each in workloads.items()}

    def chosen(selector):
        return {name for name in labels if selects(selector, labels[name])}

    for name in workloads:
        assert chosen({"matchLabels": objects["Service", name]["spec"]["selector"]}) == {name}
        assert chosen(objects["NetworkPolicy", name]["spec"]["podSelector"]) == {name}
    for role in ROLES:
        assert chosen(objects["PodDisruptionBudget", role]["spec"]["selector"]) == {role}
        assert pod_of(workloads[role])["containers"][0]["resources"]["limits"]
    [peer] = objects["NetworkPolicy", "redis"]["spec"]["ingress"][0]["from"]
    assert chosen(peer["podSelector"]) == set(ROLES)


def test_a_release_with_everything_on_does_too(release, tmp_path):
    objects = check_life(release, EVERYTHING)
    assert ("StatefulSet", "redis") not in objects
    assert pod_of(objects["Deployment", "worker"])["nodeSelector"] == {"kubernetes.io/os": "linux"}

    ingress = objects["Ingress", RELEASE]
    nginx = {key.partition("/proxy-")[2]: value for key, value in ingress["metadata"]["annotations"].items()}
    assert (int(nginx["read-timeout"]) > 7200, nginx["buffering"]) == (True, "off")
    paths = {
        each["path"]: each["backend"]["service"]["name"]
        for each in ingress["spec"]["rules"][0]["http"]["paths"]
    }
    settings = tomllib.loads(objects["ConfigMap", RELEASE]["data"]["guestyard.toml"])
    assert (settings["public_url"], nginx["body-size"]) == ("https://guestyard.example.org", "101m")
    assert paths == {"/": "guestyard-api"}
    assert [port["targetPort"] for port in objects["Service", "api"]["spec"]["ports"]] == ["http"]

    api, metrics = objects["NetworkPolicy", "api"]["spec"]["ingress"]
    [prometheus] = objects["NetworkPolicy", "worker"]["spec"]["ingress"][0]["from"]
    assert (api["ports"][0]["port"], prometheus in api["from"]) == ("http", False)
    assert (metrics["ports"][0]["port"], metrics["from"]) == ("metrics", [prometheus])

    monitor = objects["ServiceMonitor", RELEASE]["spec"]
    services = {
        name: each["metadata"]["labels"] for (kind, name), each in objects.items() if kind == "Service"
    }
    scraped = {name for name in services if selects(monitor["selector"], services[name])}
    assert scraped == {"api-metrics", "worker"}
    for name in scraped:
        assert objects["Service", name]["spec"]["ports"][0]["name"] == monitor["endpoints"][0]["port"]
    assert monitor["endpoints"][0]["honorLabels"]

    [trigger] = objects["ScaledObject", "worker"]["spec"]["triggers"]
    assert (trigger["type"], trigger["metadata"]["stream"]) == ("redis-sentinel-streams", "guestyard:ready")
    assert "consumerGroup" not in trigger["metadata"]
    assert ("TriggerAuthentication", trigger["authenticationRef"]["name"]) in objects

    (tmp_path / "alerts.yaml").write_text(json.dumps(objects["PrometheusRule", RELEASE]["spec"]))
    promtool("test", "rules", shutil.copy(ROOT / "ops/alerts_test.yaml", tmp_path))


def test_a_pod_that_is_not_restricted_would_be_noticed(release, tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    helpers = chart / "templates/_helpers.tpl"
    helpers.write_text(helpers.read_text().replace("runAsNonRoot: true", ""))
    with pytest.raises(AssertionError, match="would violate PodSecurity"):
        release.helm("install", RELEASE, chart, f"--values={MINIMAL[0]}")


def test_a_claim_that_the_pods_cannot_share_is_refused(release):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    release.create("PersistentVolumeClaim", "guestyard-blobs", spec=spec)
    with pytest.raises(AssertionError, match=r"blobs\.existingClaim: .* not ReadWriteMany"):
        release.deploy("install", MINIMAL)


async def test_the_default_pods_start_answer_their_probes_and_run_a_job(pve, release, containers):
    settings = give_secrets(release, pve, {"redis-password": secrets.token_hex(16)})
    release.deploy("install", MINIMAL, {"settings": settings})
    pods = Pods(release, containers)
    url = await pods.start()
    assert "42" in (await run_job(url, script="echo $((6 * 7))")).report
    assert await seen_in_a_terminal(url, ADMIN_KEY, "echo $((6 * 8))") == "48"
    async with httpx.AsyncClient() as http:
        assert (await http.get(f"{url}/metrics")).status_code == 404
        assert (await http.get(f"http://127.0.0.1:{pods.api_metrics_port}/metrics")).status_code == 200

    hook = release.helm("get", "hooks", RELEASE)
    pod = json.loads(release.kubectl("create", "--dry-run=server", "--output=json", "-f-", given=hook))
    [test] = pod["spec"]["containers"]
    arguments = [word.replace("http://guestyard-api:8400", url) for word in test["args"]]
    assert arguments != test["args"]
    assert await containers.start(test["command"] + arguments, {}, []).exited() == 0


async def test_pods_with_everything_on_reach_sentinel_over_tls_and_s3(
    pve, release, sentinels, s3_server, model, containers, tmp_path
):
    blobs, nowhere = s3_server.settings(), f"http://127.0.0.1:{free_port()}"
    more = {
        "redis-url": sentinels.url(":password@"),
        "redis-ca.pem": (tmp_path / "redis.pem").read_text(),
        "s3-secret": blobs.pop("secret_access_key"),
        "model-key": "model-key",
        "webhook-url": nowhere,
        "webhook-secret": f"whsec_{secrets.token_hex(16)}",
        **{name: secrets.token_hex(16) for name in ("chat-key", "link-secret", "gitea-token")},
    }
    settings = give_secrets(release, pve, more) | {
        "blobs": blobs,
        "gitea": {"url": nowhere, "wait_seconds": 1},
        "models": {"default": {"base_url": model.url}},
    }
    release.deploy("install", EVERYTHING, {"settings": settings})
    url = await Pods(release, containers).start()
    job = await run_job(url, model.script(shell("true"), say("It ran.")))
    assert "It ran." in job.report
    assert await seen_in_a_terminal(url, ADMIN_KEY, "echo $((6 * 8))") == "48"
