"""Puts a package for pip, one for npm, one for apt and a git repository on the test's internet."""

import base64
import hashlib
import io
import json
import subprocess
import tarfile
import zipfile

from tests.rig.basics import need

TOKEN = "Token-That-Only-The-Job-Has"


def publish_wheel(files):
    """`greeting`, with a command of that name."""
    info = "greeting-1.0.dist-info"
    texts = {
        "greeting.py": "def main():\n    print('hello from pip')\n",
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[console_scripts]\ngreeting = greeting:main\n",
        f"{info}/RECORD": "",
    }
    (folder := files / "simple/greeting").mkdir(parents=True)
    with zipfile.ZipFile(folder / "greeting-1.0-py3-none-any.whl", "w") as wheel:
        for name, text in texts.items():
            wheel.writestr(name, text)


def publish_for_npm(files):
    """`waving`, with a command of that name."""
    package = {"name": "waving", "version": "1.0.0", "bin": {"waving": "main.js"}}
    texts = {
        "package.json": json.dumps(package),
        "main.js": "#!/usr/bin/env node\nconsole.log('hello from npm')",
    }
    (folder := files / "npm").mkdir()
    with tarfile.open(folder / "waving.tgz", "w:gz") as archive:
        for name, text in texts.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    version = package | {"dist": {"tarball": "https://index.test/npm/waving.tgz"}}
    listing = {"name": "waving", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    (folder / "waving").write_text(json.dumps(listing))


def publish_for_apt(files):
    """`bowing`, which holds /usr/share/bowing."""
    control = "Package: bowing\nVersion: 1\nArchitecture: all\nMaintainer: tests\nDescription: bows\n"
    tree, deb = files / "apt/tree", files / "apt/bowing.deb"
    for name, text in {"DEBIAN/control": control, "usr/share/bowing": "hello from apt\n"}.items():
        (tree / name).parent.mkdir(mode=0o755, parents=True)
        (tree / name).write_text(text)
    subprocess.run([need("dpkg-deb"), "--build", tree, deb], check=True, capture_output=True)
    digest = hashlib.sha256(deb.read_bytes()).hexdigest()
    (files / "apt/Packages").write_text(
        f"{control}Filename: ./bowing.deb\nSize: {deb.stat().st_size}\nSHA256: {digest}\n"
    )


def publish_repository(internet):
    """https://git.test/project.git, which asks for TOKEN as the password of `git`."""
    (work := internet.files / "work").mkdir()
    (work / "README").write_text("hello from git\n")
    script = """git init -q -b main && git add . && git -c user.name=t -c user.email=t@test commit -qm first
        git clone -q --bare . ../project.git && git -C ../project.git update-server-info"""
    subprocess.run(["sh", "-ec", script], cwd=work, check=True)
    internet.logins["git.test"] = "Basic " + base64.b64encode(f"git:{TOKEN}".encode()).decode()
