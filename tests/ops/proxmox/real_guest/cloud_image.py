"""A likeness of Ubuntu's cloud image, made from this machine's Debian sources.

The template's packages are in it already, because an emulated guest would take an hour to unpack them.
The guest agent is not: as on the real image, the guest must get that from apt.
"""

import hashlib
import os
import re
import subprocess
from pathlib import Path

from guestyard_vmpool.providers.qemu.build.system import apt_sources
from tests.rig.basics import ROOT, need

MIRROR = "archive.test"
_OF_THE_CLOUD_IMAGE = (
    "systemd-sysv systemd-resolved systemd-timesyncd udev dbus libpam-systemd cloud-init netplan.io sudo "
    "iproute2 procps openssh-server unattended-upgrades e2fsprogs zstd python3-blinker libnuma1 liburing2"
)
_BEFORE_PACKAGES = r"""
mkdir -p "$1/etc/initramfs-tools/conf.d"
printf 'MODULES=list\nCOMPRESSLEVEL=1\n' >"$1/etc/initramfs-tools/conf.d/small"
mkdir -p "$1/usr/share/initramfs-tools/modules.d"
printf 'virtio_pci\nvirtio_blk\next4\n' >"$1/usr/share/initramfs-tools/modules.d/small"
"""
_MAKE_DISK = rf"""
mkdir mirror
(cd mirror && apt-get download qemu-guest-agent && dpkg-scanpackages . >Packages)
cp -L root/vmlinuz kernel
cp -L root/initrd.img initrd
cd root
rm -f etc/apt/sources.list.d/* etc/resolv.conf etc/ssh/ssh_host_*
echo 'deb [trusted=yes] http://{MIRROR}/ ./' >etc/apt/sources.list
ln -s ../run/systemd/resolve/stub-resolv.conf etc/resolv.conf
echo '/dev/vda / ext4 defaults 0 0' >etc/fstab
echo '127.0.0.1 localhost' >etc/hosts
cat >etc/cloud/cloud.cfg.d/90-like-ubuntu.cfg <<END
system_info:
  default_user: {{name: ubuntu}}
  network: {{renderers: [netplan]}}
END
# No display manager runs at the real image's first boot.
ln -s /lib/systemd/system/multi-user.target etc/systemd/system/default.target
cd ..
mke2fs -q -t ext4 -d root disk.raw 4G
rm -rf root
"""


def cloud_image():
    """A folder with `kernel`, `initrd`, `disk.raw` and `mirror`, kept under ~/.cache/guestyard-tests."""
    script = (ROOT / "ops/proxmox/ubuntu/provision.sh").read_text()
    packages = sorted(
        {*_OF_THE_CLOUD_IMAGE.split(), *re.search(r"PACKAGES=\((.*?)\)", script, re.S)[1].split()}
    )
    key = hashlib.sha256(repr((packages, _BEFORE_PACKAGES, _MAKE_DISK)).encode()).hexdigest()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "guestyard-tests"
    folder = cache / f"cloud-{key[:16]}"
    if not folder.exists():
        draft = folder.with_suffix(".draft")
        subprocess.run(["rm", "-rf", "--one-file-system", draft], check=True)
        draft.mkdir(parents=True)
        _install(draft, packages)
        subprocess.run(["sh", "-ec", _MAKE_DISK], cwd=draft, check=True)
        draft.rename(folder)
    return folder


def _install(folder, packages):
    release, sources = apt_sources(None)
    command = [
        *(need("mmdebstrap"), "--variant=minbase", f"--include={','.join(packages)}"),
        *("--dpkgopt=force-unsafe-io", "--dpkgopt=path-exclude=/usr/share/doc/*"),
        "--dpkgopt=path-exclude=/usr/share/locale/*",
        f"--essential-hook={_BEFORE_PACKAGES}",
        *(release, "root", "-"),
    ]
    subprocess.run(command, cwd=folder, input="\n".join([*sources, ""]), text=True, check=True)
