"""What the chart makes of its values, with no cluster."""

import math
import re
import subprocess
import textwrap
import tomllib

import pytest

from guestyard.settings.loading import load_settings
from ops import chart_schema
from tests.deploy.cluster import CHART, MINIMAL
from tests.rig.basics import need

KEDA = "keda.enabled=true"
OWN_REDIS = "redis.enabled=false,settings.redis_url.secretName=s,settings.redis_url.key=k"
MODEL = "settings.models.m.base_url=http://model/v1,settings.models.m.name=m"
REFUSED = {
    "replicas=3": "'replicas' not allowed",
    "service.port=99999": "/service/port",
    "settings.limits.guest=3": "'/settings/limits': additional properties 'guest'",
    "settings.worker.max_jobs=0": "/settings/worker/max_jobs",
    "settings.api.port=80": "'/settings/api': additional properties 'port'",
    "settings.instances.pve.provider=sandbox": "/settings/instances/pve/provider",
    "settings.instances.pve.ca_file=/etc/ca.pem": "/settings/instances/pve/ca_file",
    "settings.keys.admin.secret=hunter2": "/settings/keys/admin/secret",
    "settings.keys.admin.secret={hunter2}": "/settings/keys/admin/secret/0",
    f"{MODEL},settings.models.m.headers.X-Key=hunter2": "/settings/models/m/headers/X-Key",
    "settings.redis_url=redis://:hunter2@redis": "/settings/redis_url",
    "redis.enabled=false": "redis.enabled, settings.redis_url",
    "settings.blobs.folder=/blobs": "settings.blobs.folder: the pods cannot share",
    "settings.blobs.url=s3://yard": "blobs.existingClaim, settings.blobs.url",
    "ingress.enabled=true": "ingress.host",
    "serviceMonitor.enabled=true,networkPolicy.apiFrom[0].ipBlock.cidr=192.0.2.0/24": "metricsFrom",
    f"{KEDA},keda.minReplicas=0": "/keda/minReplicas",
    f"{KEDA},keda.minReplicas=5": "keda.minReplicas",
    f"{KEDA},settings.worker.max_jobs=50": "settings.worker.max_jobs: the caps allow 20",
    f"{KEDA},{OWN_REDIS}": "keda.redis.addresses",
    f"{KEDA},{OWN_REDIS},keda.redis.addresses={{a:1,b:1}}": "keda.redis.sentinelMaster",
}


def render(assignments, files=MINIMAL):
    options = [f"--set={assignments}", *(f"--values={file}" for file in files)]
    return subprocess.run([need("helm"), "template", CHART, *options], capture_output=True, text=True)


def test_the_schema_has_todays_settings():
    assert chart_schema.FILE.read_text() == chart_schema.current(), "Run `make chart`."


@pytest.mark.slow
def test_a_models_header_comes_from_a_secret_and_its_extra_body_may_nest():
    more = ["headers.X-Key.secretName=s", "headers.X-Key.key=k", "extra_body.plugins[0].id=web"]
    text = render(",".join([MODEL, *(f"settings.models.m.{each}" for each in more)])).stdout
    lines = textwrap.dedent("\n".join(re.findall(r'^ *"models"\..*', text, re.MULTILINE)))
    model = tomllib.loads(lines)["models"]["m"]

    assert model["headers"] == {"X-Key_file": "secret/s/k"}
    assert model["extra_body"] == {"plugins": [{"id": "web"}]}


def test_a_ca_can_still_be_read_after_kubernetes_has_updated_its_volume(tmp_path):
    for version in ("old", "new"):
        (tmp_path / version).write_text(version)
    link = tmp_path / "ca.pem"
    link.symlink_to("old")
    gitea = {"url": "https://gitea.example.org", "token": "token", "ca_file": link}
    settings = load_settings(environ={}, overrides={"gitea": gitea})
    link.unlink()
    link.symlink_to("new")
    assert settings.gitea.ca_file.read_text() == "new"


@pytest.mark.slow
@pytest.mark.parametrize("assignments", REFUSED)
def test_a_bad_value_is_refused_by_name(assignments):
    done = render(assignments)
    assert done.returncode != 0
    assert REFUSED[assignments] in done.stderr
    assert "hunter2" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("assignments", "cap"),
    [
        ("settings.instances.pve.max_guests=4", 4),
        ("keda.maxReplicas=3", 20),
        ("settings.limits.guests=8", 8),
        ("settings.instances.pve.images.ubuntu.max_guests=6,keda.maxReplicas=2", 6),
        ("settings.instances.pve.max_guests=400,keda.maxReplicas=10", 400),
    ],
)
def test_the_autoscaler_adds_workers_under_the_caps_and_leaves_no_job_waiting(assignments, cap):
    text = render(f"{KEDA},{assignments}").stdout
    target, max_jobs, most = (
        int(re.search(rf"{name}\W+(\d+)", text)[1])
        for name in ("streamLength", "max_jobs", "maxReplicaCount")
    )
    workers = 1
    for length in range(1, cap + 1):
        # Kubernetes' rule, with its default tolerance.
        if length > 1.1 * target * workers:
            workers = min(math.ceil(length / target), most)
        assert workers * max_jobs >= length
    assert workers == most


@pytest.mark.slow
def test_a_key_can_have_two_secrets_which_are_both_mounted():
    both = [f"settings.keys.ci.secret[{n}].{each}" for n in (0, 1) for each in ("secretName=s", f"key=k{n}")]
    text = render(",".join(both)).stdout
    lines = textwrap.dedent("\n".join(re.findall(r'^ *"keys"\."ci".*', text, re.MULTILINE)))

    assert tomllib.loads(lines)["keys"]["ci"] == {"secret_file": ["secret/s/k0", "secret/s/k1"]}
    assert all(re.search(rf'path"?: ?"?secret/s/k{n}', text) for n in (0, 1))
