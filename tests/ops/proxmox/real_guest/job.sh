#!/bin/bash
# What a job may count on in the template.
set -eux
python -c 'import ssl, tkinter'

# pip upgrades a package that apt installed, which the system's own pip refuses to do.
python -c 'import blinker'
mkdir blinker-99.dist-info
printf 'Metadata-Version: 2.1\nName: blinker\nVersion: 99\n' >blinker-99.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >blinker-99.dist-info/WHEEL
touch blinker-99.dist-info/RECORD
echo 'NEW = True' >blinker.py
python -m zipfile -c blinker-99-py3-none-any.whl blinker.py blinker-99.dist-info
rm -r blinker.py blinker-99.dist-info
pip install --no-index blinker-99-py3-none-any.whl
python -c 'from blinker import NEW'

test -z "$(ip -6 address show up | grep inet6 | grep -v ' ::1/')"
test -s /etc/machine-id

# The runner has a scope of its own, so this command outlives the guest agent.
grep '\.scope$' /proc/self/cgroup
systemctl restart qemu-guest-agent
echo 'outlived the guest agent'
