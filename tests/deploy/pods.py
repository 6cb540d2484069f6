"""Does for a release's pods what a kubelet would: their volumes, variables and probes."""

import asyncio
import base64
import json
import re

from guestyard.settings.loading import load_settings
from tests.deploy.cluster import RELEASE
from tests.deploy.containers import answers
from tests.rig.basics import free_port


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


def _expand(text, environment):
    return re.sub(r"\$\((\w+)\)", lambda found: environment[found[1]], text)


class Pods:
    def __init__(self, release, containers):
        self._objects = release.objects(["ConfigMap", "Secret", "Deployment", "StatefulSet", "Service"])
        self._containers = containers
        self._claims = {}
        self._addresses = {}
        self.api_metrics_port = free_port()

    async def start(self):
        """Gives the API's URL, once every probe is answered."""
        if ("StatefulSet", "redis") in self._objects:
            await self._start_redis()
        return (await asyncio.gather(self._start_role("api"), self._start_role("worker")))[0]

    async def _start_redis(self):
        container, environment, mounts = self._prepare("StatefulSet", "redis")
        command = [_expand(word, environment) for word in container["command"] + container["args"]]
        address = await self._containers.start_redis(command, environment, mounts)
        [port] = self._objects["Service", "redis"]["spec"]["ports"]
        self._addresses[f"{RELEASE}-redis:{port['port']}"] = address

        *shell, line = container["readinessProbe"]["exec"]["command"]
        line = line.replace("redis-cli", f"redis-cli -p {address.partition(':')[2]}")
        assert await self._containers.start([*shell, line], environment, mounts).exited() == 0

    async def _start_role(self, role):
        container, environment, mounts = self._prepare("Deployment", role)
        settings = self._settings(environment, mounts)
        listens = {
            "api": (settings.api.host, settings.api.port),
            "worker": (settings.worker.metrics_host, settings.worker.metrics_port),
        }
        port = container["ports"][0]
        assert listens[role] == ("0.0.0.0", port["containerPort"])
        assert self._objects["Service", role]["spec"]["ports"][0]["targetPort"] == port["name"]

        if role == "api":
            self._check_metrics_service(container, settings)
            environment["GUESTYARD_API__METRICS_PORT"] = str(self.api_metrics_port)

        url = await self._containers.start_role(container["args"], environment, mounts)
        for kind in ("startup", "liveness", "readiness"):
            probe = container[f"{kind}Probe"]["httpGet"]
            assert probe["port"] == port["name"]
            await answers(url + probe["path"])
        return url

    def _check_metrics_service(self, container, settings):
        service, api = (self._objects["Service", name]["spec"] for name in ("api-metrics", "api"))
        ports = {each["name"]: each["containerPort"] for each in container["ports"]}
        assert ports[service["ports"][0]["targetPort"]] == settings.api.metrics_port
        assert (service["selector"], service["clusterIP"]) == (api["selector"], "None")

    def _settings(self, environment, mounts):
        place, _, name = environment["GUESTYARD_CONFIG"].rpartition("/")
        [folder] = [folder for folder, at, _ in mounts if at == place]
        return load_settings(folder / name, environment)

    def _prepare(self, kind, name):
        workload = self._objects[kind, name]
        [container] = pod_of(workload)["containers"]
        claimed = [each["metadata"] for each in workload["spec"].get("volumeClaimTemplates", [])]
        volumes = {each["name"]: self._volume(each) for each in pod_of(workload).get("volumes", claimed)}
        mounts = [
            (volumes[each["name"]], each["mountPath"], each.get("readOnly"))
            for each in container["volumeMounts"]
        ]
        return container, self._environment(container), mounts

    def _environment(self, container):
        environment = {}
        for each in container["env"]:
            if source := each.get("valueFrom", {}).get("secretKeyRef"):
                value = self._data("secret", source["name"])[source["key"]]
            else:
                value = _expand(each["value"], environment)
            for address, stand_in in self._addresses.items():
                value = value.replace(address, stand_in)
            environment[each["name"]] = value
        return environment

    def _volume(self, volume):
        folder = self._containers.new_folder()
        if claim := volume.get("persistentVolumeClaim"):
            return self._claims.setdefault(json.dumps(claim), folder)
        for each in volume.get("projected", {}).get("sources", []):
            [(kind, source)] = each.items()
            data = self._data(kind, source["name"])
            for item in source.get("items") or [{"key": key, "path": key} for key in data]:
                (folder / item["path"]).parent.mkdir(parents=True, exist_ok=True)
                (folder / item["path"]).write_text(data[item["key"]])
        return folder

    def _data(self, kind, name):
        if kind == "configMap":
            return self._objects["ConfigMap", name]["data"]
        data = self._objects["Secret", name]["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}
