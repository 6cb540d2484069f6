"""What a sandbox has of its host: programs, the parts of /etc that they need, mounts, and a share of CPU."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from pydantic import ValidationError

from guestyard.settings.sandbox import SandboxImage
from guestyard.types.errors import SetupError
from guestyard_vmpool.providers.local.fair_share import SESSION_LOAD
from tests.rig.basics import need, processes_with, unique_sleep, until
from tests.vmpool.conftest import Box

JAVA = "class H { public static void main(String[] a) throws Exception { System.out.println(%s); } }"
TRUSTED = "import ssl; print(ssl.create_default_context().cert_store_stats())"


@pytest.fixture
def readable_folder():
    """A root worker's sandboxes run as nobody, who cannot enter pytest's folders."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture
async def box_on_one_core(make_box):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        return await make_box()
    finally:
        os.sched_setaffinity(0, cores)


async def test_python_and_time_zones_are_as_on_the_host(box):
    command = "date -d @0 +%Z%z; TZ=Asia/Tokyo date -d @0 +%z; python -c 'print(6 * 7)'"
    hosts = subprocess.run(["date", "-d", "@0", "+%Z%z"], env={}, capture_output=True, text=True).stdout
    assert await box.do(command) == f"{hosts}+0900\n42\n"


@pytest.mark.slow
async def test_certificates_and_manual_pages_are_as_on_the_host(box, readable_folder):
    need("man")
    hosts = subprocess.run(["/usr/bin/python3", "-c", TRUSTED], env={}, capture_output=True, text=True).stdout
    assert (await box.do(f"/usr/bin/python3 -c '{TRUSTED}'"), "'x509': 0" in hosts) == (hosts, False)

    page = r"mkdir -p ~/.local/share/man/man1; printf '.TH MINE 1\n.SH NAME\nmine \\- my page\n' > $_/mine.1"
    assert "mine - my page" in await box.do(f"{page}; man mine")


@pytest.mark.slow
async def test_java_compiles_and_runs_with_its_security_settings(box):
    need("javac")
    source = JAVA % 'javax.net.ssl.SSLContext.getDefault().getProtocol() + " " + 6 * 7'
    assert await box.do(f"echo '{source}' > H.java; javac H.java; java H") == "Default 42\n"


@pytest.mark.slow
async def test_chromium_draws_a_page(box):
    need("chromium")
    page = "echo '<script>document.write(6 * 7)</script>' > page.html"
    command = "chromium --headless --screenshot=page.png --dump-dom page.html 2>/dev/null; head -c 4 page.png"
    seen = await box.do(f"{page}; {command}")
    assert (">42" in seen, seen.endswith("PNG")) == (True, True)


async def test_nothing_private_of_etc_shows(box):
    private = """shadow sudoers ssh ssl/private pip.conf npmrc gitconfig apt environment hostname machine-id
        resolv.conf fstab redis maven/settings.xml java-*/management/* chromium/policies"""
    assert await box.text(f"cd /etc; ls -d {' '.join(private.split())} 2>/dev/null") == ""
    # Whatever the host keeps from its own users.
    assert await box.text("find /etc /var -type f ! -perm -o=r ! -path '/etc/guestyard/*' 2>&1") == ""
    assert "root" not in await box.text("cat /etc/passwd")


async def test_a_mount_is_read_only_and_hides_the_data_folder(make_box, readable_folder):
    (readable_folder / "table.csv").write_text("1,2\n")
    box = await make_box(data_dir=readable_folder / "data", mounts=[readable_folder])
    seen = await box.text(f"cd {readable_folder}; cat table.csv; ls -A data; touch new data/new")
    await box.provider.destroy(box.guest.name)

    assert (seen.splitlines()[0], seen.count("Read-only file system"), seen.count("\n")) == ("1,2", 2, 3)


async def test_a_mount_that_cannot_work_is_named(readable_folder):
    need("bwrap")
    for path in ("/", "/etc", "/home", "/project/data", "/srv/../proc/1"):
        with pytest.raises(ValidationError, match="a sandbox has its own"):
            SandboxImage(mounts=[path])
    for name, complaint in (("missing", "missing.*must exist"), ("data/sandboxes", "it is in data_dir")):
        box = Box(readable_folder / "data", True, {"mounts": [readable_folder / name]})
        with pytest.raises(SetupError, match=complaint):
            await box.provider.check()


def stat(pid):
    """The state and the nice value."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return fields[0], int(fields[16])


async def start_spinning(box, count, starter):
    marker = unique_sleep()[1]
    spin = f"{starter} sh -c 'while [ ! -e stop ]; do :; done' {marker} >/dev/null 2>&1"
    await box.do(f"for i in $(seq {count}); do {spin} & done")
    await until(lambda: len(processes_with(f"done\0{marker}")) == count)
    return processes_with(f"done\0{marker}")


@pytest.mark.slow
async def test_a_crowd_of_busy_processes_gets_no_more_weight_than_the_cores_can_bear(box_on_one_core):
    crowd = await start_spinning(box_on_one_core, 40, "")

    await until(lambda: sum(1.25 ** -stat(pid)[1] for pid in crowd) <= SESSION_LOAD)
    assert await box_on_one_core.do("nice") == f"{os.nice(0)}\n", "later commands start afresh"


@pytest.mark.slow
async def test_a_crowd_of_busy_sessions_takes_turns_and_all_of_it_finishes(box_on_one_core):
    crowd, have_run = await start_spinning(box_on_one_core, 12, "setsid"), set()

    def few_run():
        running = {pid for pid in crowd if stat(pid)[0] != "T"}
        have_run.update(running if len(running) <= SESSION_LOAD else ())
        return have_run == set(crowd)

    await until(few_run)
    await box_on_one_core.do("touch stop")
    await until(lambda: not any(Path(f"/proc/{pid}").exists() for pid in crowd))
