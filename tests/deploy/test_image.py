"""deploy/Dockerfile, built by buildah on a base that is made here."""

import ast
import fcntl
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import httpx
import pytest

from guestyard_vmpool.providers.qemu.build import system
from tests.rig.basics import ROOT, free_port, need, until
from tests.rig.deployment import Process

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

OPTIONS = [
    *("--variant=apt", "--include=python3-venv,ca-certificates", "--dpkgopt=force-unsafe-io"),
    *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "man", "locale", "zoneinfo")),
]


def base_archive():
    release, sources = system.apt_sources(None)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "guestyard-tests"
    cache.mkdir(parents=True, exist_ok=True)
    archive = cache / f"base-{hashlib.sha256(f'{release} {OPTIONS}'.encode()).hexdigest()[:16]}.tar"
    with archive.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists():
            partial = archive.with_suffix(".partial.tar")
            subprocess.run(
                [need("mmdebstrap"), *OPTIONS, release, partial, "-"],
                input="".join(f"{source}\n" for source in sources).encode(),
                env=os.environ | system._apt_proxies(),
                check=True,
            )
            partial.rename(archive)
    return archive


def pip_secrets(folder):
    """Options that let a build reach packages as pip does here."""
    python = sys.executable if find_spec("pip") else Path(sys.executable).resolve()
    listed = subprocess.check_output([python, "-m", "pip", "config", "list"], text=True)
    found = dict(line.split("=", 1) for line in listed.splitlines())
    wanted = {
        name: ast.literal_eval(found[f"{scope}.{name}"])
        for scope in ("global", "install", ":env:")
        for name in ("index-url", "proxy", "trusted-host", "cert")
        if f"{scope}.{name}" in found
    }
    options = [f"--secret=id=pip.conf,src={folder / 'pip.conf'}"]
    if "cert" in wanted:
        options.append(f"--secret=id=ca.pem,src={wanted['cert']}")
        wanted["cert"] = "/run/secrets/ca.pem"
    (folder / "pip.conf").write_text("[global]\n" + "".join(f"{k} = {v}\n" for k, v in wanted.items()))
    return options


class Buildah:
    def __init__(self, folder):
        # vfs copies every layer, but also works where overlay cannot be mounted.
        for driver in ("overlay", "vfs"):
            places = [f"--root={folder}/{driver}", f"--runroot={folder}/{driver}-run"]
            self.command = [need("buildah"), *places, f"--storage-driver={driver}"]
            if subprocess.run([*self.command, "images"], capture_output=True).returncode == 0:
                break

    def __call__(self, *arguments):
        environment = os.environ | system._apt_proxies()
        done = subprocess.run([*self.command, *arguments], capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()


@pytest.fixture
def buildah():
    # Not tmp_path, which pytest keeps: the layers take a gigabyte.
    with tempfile.TemporaryDirectory(prefix="image-") as folder:
        buildah = Buildah(folder)
        yield buildah
        buildah("rm", "--all")
        buildah("rmi", "--all", "--force")


def build(buildah, folder):
    """A container of the image."""
    base = buildah("from", "scratch")
    buildah("add", base, base_archive(), "/")
    buildah("commit", "--rm", base, "localhost/base")
    options = ["--pull-never", "--isolation=chroot", "--build-arg=BASE=localhost/base", *pip_secrets(folder)]
    buildah("bud", *options, "-f", ROOT / "deploy/Dockerfile", "-t", "localhost/guestyard", ROOT)
    return buildah("from", "--pull-never", "localhost/guestyard")


async def test_the_image_has_pinned_packages_and_serves_without_root(buildah, tmp_path, redis_server):
    container = build(buildah, tmp_path)
    run = ["run", "--isolation=chroot"]
    assert buildah(*run, container, "--", "id", "-u") == "10001"

    def plain(line):
        return line.partition(";")[0].strip().lower().replace("_", "-")

    pins = set(map(plain, (ROOT / "constraints.txt").read_text().splitlines()))
    installed = buildah(*run, container, "--", "pip", "freeze", "--exclude", "guestyard").splitlines()
    assert "arq==0.28.0" in installed
    assert set(map(plain, installed)) <= pins
    checks = "test ! -e /source && test ! -s /etc/pip.conf && git init -q $(mktemp -d) && touch here"
    buildah(*run, container, "--", "sh", "-c", checks)

    port = free_port()
    settings = {
        "REDIS_URL": redis_server.url,
        "NAMESPACE": "image",
        "API__PORT": port,
        "KEYS__A__SECRET": "0123456789abcdef",
    }
    entrypoint = json.loads(buildah("inspect", container))["OCIv1"]["config"]["Entrypoint"]
    variables = [f"--env=GUESTYARD_{name}={value}" for name, value in settings.items()]
    # The shell says its id, because buildah does not pass signals on.
    told = ["sh", "-c", 'echo "{\\"event\\": \\"pid\\", \\"pid\\": $$}"; exec "$@"', "-", *entrypoint, "api"]
    api = Process([*buildah.command, *run, *variables, container, "--", *told], tmp_path / "api.log")
    pid = (await api.logged("pid"))["pid"]
    try:
        await api.logged("api_started")
        assert httpx.get(f"http://127.0.0.1:{port}/readyz", timeout=30).status_code == 200
        assert Path(f"/proc/{pid}").stat().st_uid != 0
    finally:
        if api.popen.poll() is None:
            os.kill(pid, 15)
    await until(lambda: api.popen.poll() is not None)
    assert api.popen.returncode == 0
