"""Runs in the guest: holds the window manager up until the tablet's left button goes down a second time."""

import glob
import os
import select
import signal
import struct
import subprocess

EVENT, LEFT_DOWN = struct.Struct("llHHi"), (1, 272, 1)

devices = [os.open(path, os.O_RDONLY) for path in glob.glob("/dev/input/event*")]
manager = int(subprocess.check_output(["pidof", "openbox"]))
os.kill(manager, signal.SIGSTOP)
open("held", "w").close()
presses = 0
while presses < 2:
    for device in select.select(devices, [], [])[0]:
        presses += EVENT.unpack(os.read(device, EVENT.size))[2:] == LEFT_DOWN
os.kill(manager, signal.SIGCONT)
