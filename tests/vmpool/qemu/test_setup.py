"""What is wrong with an image, a setting or a build is named with its fix."""

import os
import subprocess

import pytest

from guestyard.settings.loading import load_settings
from guestyard.types.errors import SetupError
from guestyard.types.guests import GuestRecord
from guestyard_vmpool.providers.interface import ProviderContext, ProviderError
from guestyard_vmpool.providers.qemu import hardware
from guestyard_vmpool.providers.qemu.build.builder import Recipe, build_image
from guestyard_vmpool.providers.qemu.image import DESCRIPTION, DISK, INITRD, KERNEL, RAM, Hardware, Image
from guestyard_vmpool.providers.qemu.provider import QemuProvider
from tests.rig.basics import free_port, need
from tests.rig.deployment import GUESTYARD, clean_environment
from tests.rig.vm import BUILD_SECONDS, shared_image, vms


@pytest.fixture
def with_qemu(monkeypatch):
    """For checks that come after the search for QEMU, and do not run it."""
    monkeypatch.setattr(hardware, "QEMU_PACKAGES", {})


def provider_for(folder, image=""):
    (folder / "guestyard.toml").write_text(f'[instances.vms]\nprovider = "qemu"\n{image}')
    settings = load_settings(folder / "guestyard.toml", environ={})
    return QemuProvider(settings.instances["vms"], ProviderContext("vms", settings.data_dir, None))


def empty_image(folder, processor=hardware.EMULATED):
    folder.mkdir(parents=True)
    for name in (KERNEL, INITRD, DISK, RAM):
        (folder / name).touch()
    described = Hardware(machine_type="q35", processor=processor, memory_mb=256, cpus=1, desktop=False)
    (folder / DESCRIPTION).write_text(described.model_dump_json())
    return folder


def guestyard(folder, *arguments):
    return subprocess.run(
        [*GUESTYARD, *arguments],
        cwd=folder,
        env=clean_environment(),
        capture_output=True,
        text=True,
        check=False,
    )


async def test_a_missing_qemu_is_named_with_its_packages(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match=r"instances\.vms: .*apt-get install qemu-system-x86 qemu-utils"):
        await provider_for(tmp_path).check()
    with pytest.raises(SetupError, match="apt-get install mmdebstrap"):
        build_image(tmp_path / "image", Recipe(), print)


@pytest.mark.usefixtures("with_qemu")
async def test_an_image_is_looked_for_beside_the_settings_and_its_faults_are_named(tmp_path):
    folder = tmp_path / "images/ubuntu"
    with pytest.raises(SetupError, match=f"images.ubuntu: Cannot read .* image build --output {folder}`"):
        await provider_for(tmp_path).check()

    empty_image(folder)
    assert [finding.fix for finding in await provider_for(tmp_path).diagnose()] == [None, None]
    with pytest.raises(SetupError, match=r"built without one\. Run `guestyard image build --desktop"):
        await provider_for(tmp_path, "images.ubuntu.desktop = true").check()

    (folder / DESCRIPTION).write_text("{")
    assert "is damaged" in (await provider_for(tmp_path).diagnose())[1].fix


@pytest.mark.usefixtures("with_qemu")
async def test_an_image_from_another_processor_is_usable_and_said_to_be_slow(tmp_path):
    empty_image(tmp_path / "elsewhere", processor="KVM on another CPU")
    provider = provider_for(tmp_path, 'images.ubuntu.template = "elsewhere"')

    await provider.check()
    _, finding = await provider.diagnose()
    assert "has to boot" in finding.detail
    assert "guestyard image build" in finding.fix


@pytest.mark.usefixtures("with_qemu")
async def test_an_image_from_the_release_keeps_its_hardware_and_is_said_to_have_no_network(tmp_path):
    folder = empty_image(tmp_path / "images/ubuntu")
    (folder / DESCRIPTION).write_text((folder / DESCRIPTION).read_text().replace('"format":2', '"format":1'))

    await provider_for(tmp_path).check()
    assert "virtio-net" not in " ".join(hardware.qemu_command(Image.load(folder), restore=True))
    _, finding = await provider_for(tmp_path).diagnose()
    assert ("no network" in finding.detail, "guestyard image build" in finding.fix) == (True, True)
    assert (await provider_for(tmp_path, 'images.ubuntu.network = "none"').diagnose())[1].fix is None


def test_a_windows_image_is_refused(tmp_path):
    with pytest.raises(SetupError, match=r"instances\.vms\.images\.win\.os"):
        provider_for(tmp_path, 'images.win.os = "windows"')


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["../up"], "For a path, use --output"),
        (["--package", "git,curl"], "one for each --package"),
        (["--mirror", "mirror.example.org"], "--mirror must be"),
    ],
)
def test_a_build_with_bad_arguments_makes_nothing(tmp_path, arguments, complaint):
    done = guestyard(tmp_path, "image", "build", *arguments)
    assert (done.returncode, os.listdir(tmp_path)) == (2, [])
    assert complaint in done.stderr


@pytest.mark.slow
def test_a_build_that_cannot_go_on_says_why_and_leaves_all_as_it_was(tmp_path):
    need("mmdebstrap")
    (tmp_path / DISK).write_text("mine")
    with pytest.raises(SetupError, match="not an image's"):
        build_image(tmp_path, Recipe(), print)

    old = empty_image(tmp_path / "image")
    with pytest.raises(SetupError, match=r"(?s)mmdebstrap failed.*127\.0\.0\.1") as caught:
        build_image(old, Recipe(mirror=f"http://me:hush@127.0.0.1:{free_port()}/debian"), print)
    assert "hush" not in str(caught.value)
    assert (sorted(os.listdir(tmp_path)), len(os.listdir(old))) == ([DISK, "image"], 5)


@pytest.mark.slow
@pytest.mark.xdist_group("own-image")
@pytest.mark.timeout(BUILD_SECONDS)
def test_a_minimal_image_is_built_and_used_as_the_command_says(tmp_path):
    need("mmdebstrap")
    folder = tmp_path / "it's, odd" / ("long" * 25)
    built = guestyard(tmp_path, "image", "build", "--package", "bc", "--memory-mb", "300", "--output", folder)
    assert built.returncode == 0, built.stderr
    (tmp_path / "guestyard.toml").write_text(built.stdout)
    (tmp_path / "job.sh").write_text(
        "echo answer $(echo 6*7 | bc) $(command -v Xorg) $(grep -h @ /etc/apt/sources.list)."
    )

    ran = guestyard(tmp_path, "run", "--script", "job.sh", "--config", "guestyard.toml")
    assert ran.returncode == 0, ran.stderr
    assert "answer 42 ." in ran.stdout
    assert os.listdir(folder.parent) == [folder.name]


def copy_with_ram(folder, ram):
    folder.mkdir()
    for name in (KERNEL, INITRD, DISK, DESCRIPTION):
        (folder / name).symlink_to(shared_image() / name)
    if ram is not None:
        (folder / RAM).write_bytes(ram)
    return str(folder)


@pytest.mark.slow
@pytest.mark.timeout(BUILD_SECONDS + 300)
async def test_without_saved_ram_a_guest_boots(deploy, tmp_path):
    image = {"template": copy_with_ram(tmp_path / "image", None), "desktop": False}
    yard = await deploy(instances={"local": vms(**image)}).serve()
    assert (await yard.run(script="dmesg | grep -c 'machine fork'; true", seconds=240)).report == "0"


@pytest.mark.slow
@pytest.mark.timeout(BUILD_SECONDS + 120)
async def test_damaged_ram_is_reported_in_the_words_of_qemu(tmp_path):
    copy_with_ram(tmp_path / "image", b"not what was saved")
    provider = provider_for(tmp_path, 'images.ubuntu.template = "image"')
    name = "gy-00000000-000000000000"
    guest = GuestRecord(
        id=name[-12:], name=name, instance="vms", provider="qemu", image="ubuntu", state="starting"
    )

    async def remember(_):
        pass

    with pytest.raises(ProviderError, match=r"The VM did not start: .*migration"):
        await provider.create(guest, remember)
    await provider.destroy(name)
    assert await provider.guests() == []
