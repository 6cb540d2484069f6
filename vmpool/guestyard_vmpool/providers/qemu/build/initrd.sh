#!/bin/busybox sh
# shellcheck shell=sh
# Process 1 of the initrd: loads the drivers, and hands over to the disk.
/bin/busybox mount -t devtmpfs dev /dev
for module in /modules/*; do /bin/busybox insmod "$module" 2>/dev/null; done
until [ -b /dev/vda ]; do /bin/busybox sleep 0.05; done
/bin/busybox mount -t ext4 -o noatime,noinit_itable /dev/vda /root
/bin/busybox mount --move /dev /root/dev
exec /bin/busybox switch_root /root /sbin/init
