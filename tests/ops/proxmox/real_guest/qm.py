"""A `qm` whose VM is real: it boots the cloud image in QEMU. Everything else goes to the stand-in."""

import base64
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

# All but the first four only spare the emulator work. Without norandmaps it translates each program anew.
_KERNEL_OPTIONS = (
    "root=/dev/vda rw console=ttyS0 quiet no_timer_check mitigations=off cryptomgr.notests norandmaps "
    "init_on_alloc=0 systemd.mask=ldconfig.service cc: ssh_genkeytypes: [ed25519] end_cc"
)


def qemu_command(image, *more):
    """The hardware that ubuntu-template.sh asks for, but for the disk's bus. It runs in the VM's folder."""
    return [
        *("qemu-system-x86_64", "-nodefaults", "-display", "none", "-accel", "tcg", "-m", "1024"),
        *("-kernel", f"{image}/kernel", "-initrd", f"{image}/initrd"),
        *("-append", _KERNEL_OPTIONS),
        *("-drive", "file=disk.qcow2,if=virtio,cache=unsafe", "-vga", "std", "-usb", "-device", "usb-tablet"),
        *("-nic", f"tap,ifname=gyard,script=no,downscript=no,model=virtio-net-pci,mac={_new_mac()}"),
        *("-device", "virtio-serial-pci", "-chardev", "socket,id=agent,path=agent,server=on,wait=off"),
        *("-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0"),
        *("-chardev", "socket,id=serial,path=9000.serial0,server=on,wait=off,logfile=console"),
        *("-serial", "chardev:serial", "-qmp", "unix:monitor,server=on,wait=off", *more),
    ]


def _new_mac():
    return f"bc:24:11:{os.urandom(3).hex(':')}"


def _agent(command, **arguments):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(10)
        connection.connect("agent")
        lines, mark = connection.makefile(), time.time_ns() % 2**31
        connection.sendall(json.dumps({"execute": "guest-sync", "arguments": {"id": mark}}).encode())
        while json.loads(lines.readline()).get("return") != mark:
            pass
        connection.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        return None if command == "guest-shutdown" else json.loads(lines.readline())["return"]


def main(qemu, stand_in, *words):
    os.chdir("/run/qemu-server")
    match words:
        case "guest", "exec", _, "--timeout", _, "--", program, *arguments:
            pid = _agent("guest-exec", path=program, arg=arguments, **{"capture-output": True})["pid"]
            while not (status := _agent("guest-exec-status", pid=pid))["exited"]:
                time.sleep(0.5)
            print(json.dumps(status | {"out-data": base64.b64decode(status.get("out-data", "")).decode()}))
            return
        case "start", _:
            [cd] = Path(os.environ["ISOS"]).iterdir()
            more = ("-drive", f"file={cd},format=raw,if=virtio,readonly=on", "-daemonize", "-pidfile", "pid")
            subprocess.run(qemu_command(os.environ["IMAGE"], *more), executable=qemu, check=True)
        case "shutdown", *_:
            _agent("guest-shutdown")
            while Path("pid").exists():
                time.sleep(0.5)
    os.execv(stand_in, [stand_in, *words])


if __name__ == "__main__":
    main(*sys.argv[1:])
