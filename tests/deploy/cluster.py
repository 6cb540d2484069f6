"""A real etcd and kube-apiserver on loopback. Nothing schedules or runs a pod."""

import json
import os
import secrets
import subprocess
import time

from tests.rig.basics import ROOT, free_port, need
from tests.rig.deployment import Process
from tests.rig.redis_server import self_signed

CHART = ROOT / "deploy/helm"
MINIMAL = [CHART / "examples/minimal.yaml"]
EVERYTHING = [*MINIMAL, CHART / "examples/everything.yaml"]
RELEASE = "guestyard"
CUSTOM_KINDS = {
    "ScaledObject": "keda.sh/v1alpha1",
    "TriggerAuthentication": "keda.sh/v1alpha1",
    "ServiceMonitor": "monitoring.coreos.com/v1",
    "PrometheusRule": "monitoring.coreos.com/v1",
}
KINDS = (
    *("ConfigMap", "Deployment", "Ingress", "NetworkPolicy", "PodDisruptionBudget", "Service"),
    *("ServiceAccount", "StatefulSet", *CUSTOM_KINDS),
)


def _definition(kind, api_version):
    """Takes any content, unlike the real one."""
    group, version = api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self._processes = []

    def start(self):
        store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        port, token = free_port(), secrets.token_hex(16)
        pem = self_signed(self.folder / "server.pem")
        (self.folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        self._spawn(
            *("etcd", "--data-dir=etcd", f"--initial-cluster=default={peer}"),
            *(f"--listen-client-urls={store}", f"--advertise-client-urls={store}"),
            *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
        )
        self._spawn(
            *("kube-apiserver", f"--etcd-servers={store}", "--token-auth-file=tokens.csv"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"),
            *(f"--tls-cert-file={pem}", f"--tls-private-key-file={pem}", "--authorization-mode=RBAC"),
            *(f"--service-account-key-file={pem}", f"--service-account-signing-key-file={pem}"),
            *("--service-account-issuer=test", "--endpoint-reconciler-type=none"),
            "--service-cluster-ip-range=10.96.0.0/24",
        )
        server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(pem)}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.folder / "kubeconfig").write_text(json.dumps(config))
        self._wait_until_ready()
        items = [_definition(*each) for each in CUSTOM_KINDS.items()]
        self.run("kubectl", "create", "-f-", given={"apiVersion": "v1", "kind": "List", "items": items})
        self.run("kubectl", "wait", "--for=condition=established", "--timeout=60s", "crd", "--all")

    def attempt(self, program, *arguments, given=""):
        text = given if isinstance(given, str) else json.dumps(given)
        # Nothing of the developer's, so that no command can reach a cluster of theirs.
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "KUBECONFIG": str(self.folder / "kubeconfig"),
        }
        command = [need(program), *arguments]
        return subprocess.run(command, input=text, capture_output=True, text=True, env=environment)

    def run(self, *command, given=""):
        """A warning fails it too."""
        done = self.attempt(*command, given=given)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
        return done.stdout

    def close(self):
        for process in self._processes:
            process.kill()

    def _spawn(self, program, *arguments):
        log = self.folder / f"{program}.log"
        self._processes.append(Process([need(program), *arguments], log, cwd=self.folder))

    def _wait_until_ready(self):
        deadline = time.monotonic() + 180
        while self.attempt("kubectl", "get", "--raw=/readyz").returncode:
            for process in self._processes:
                alive = process.popen.poll() is None and time.monotonic() < deadline
                assert alive, process.log.read_text()[-3000:]
            time.sleep(0.3)


class Release:
    """In a namespace of its own, under the `restricted` Pod Security level."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.namespace = f"test-{secrets.token_hex(4)}"
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("warn", "enforce")}
        self.create("Namespace", self.namespace, labels=labels)

    def kubectl(self, *arguments, given=""):
        return self.cluster.run("kubectl", f"--namespace={self.namespace}", *arguments, given=given)

    def helm(self, *arguments, given=""):
        return self.cluster.run("helm", f"--namespace={self.namespace}", *arguments, given=given)

    def create(self, kind, name, labels=None, **fields):
        metadata = {"name": name, "labels": labels}
        self.kubectl("create", "-f-", given={"apiVersion": "v1", "kind": kind, "metadata": metadata} | fields)

    def deploy(self, verb, files, values=None):
        """Installs or upgrades, and gives the notes."""
        options = [f"--values={file}" for file in (*files, "-")]
        return self.helm(verb, RELEASE, CHART, *options, given=values or {})

    def objects(self, kinds=KINDS):
        """By kind, and by name less the release's."""
        items = json.loads(self.kubectl("get", ",".join(kinds), "--output=json"))["items"]
        return {(each["kind"], each["metadata"]["name"].removeprefix(f"{RELEASE}-")): each for each in items}
