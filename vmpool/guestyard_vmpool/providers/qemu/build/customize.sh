# shellcheck shell=sh
# Run by mmdebstrap, outside the new system, whose folder is $1. BusyBox's init is its process 1.
set -eu
cd "$1"

# Only unpacked later: to install it would add 400 MB of modules, and build an initrd that is not needed.
export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
kernel=$(apt-cache depends linux-image-amd64 | sed -n 's/.*Depends: \(linux-image-.*\)/\1/p' | head -n 1)
apt-get download -qq -o APT::Sandbox::User=root "$kernel"
mv linux-image-*.deb kernel.deb

# Manual pages are left out, but packages such as Java's fail to install without this folder.
mkdir -p etc/guestyard project usr/share/man/man1 usr/share/man/man7
ln -sf python3 usr/bin/python
rm -f etc/hostname etc/resolv.conf
echo guest >etc/hostname
echo '127.0.0.1 localhost guest' >etc/hosts
for name in init reboot poweroff halt; do ln -sf /bin/busybox "sbin/$name"; done
# The guest agent sets the time only if this exists. QEMU's hardware clock follows the host's by itself.
ln -sf /bin/true sbin/hwclock

cat >sbin/shutdown <<'END'
#!/bin/sh
case " $* " in *" -r "*) exec /sbin/reboot ;; *) exec /sbin/poweroff ;; esac
END

cat >etc/inittab <<'END'
::sysinit:/etc/guestyard/boot
::respawn:/etc/guestyard/agent
::shutdown:/bin/sync
END

cat >etc/guestyard/boot <<'END'
#!/bin/sh
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t tmpfs -o mode=755 run /run
mkdir -p /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
hostname guest
busybox ip link set lo up
# With no default route and no name server, whatever ignores the proxy fails at once.
busybox ip address add 10.0.2.15/24 dev eth0
busybox ip link set eth0 up
END

cat >etc/guestyard/agent <<'END'
#!/bin/sh
. /etc/guestyard/variables
for port in /sys/class/virtio-ports/*; do
  [ "$(cat "$port/name")" != org.qemu.guest_agent.0 ] || exec qemu-ga -p "/dev/${port##*/}" -t /run
done
END

if [ -x usr/bin/openbox ] && [ -x usr/bin/xinit ]; then
  echo '::respawn:/etc/guestyard/desktop' >>etc/inittab
  cat >etc/guestyard/desktop <<'END'
#!/bin/sh
. /etc/guestyard/variables
export LANG=C.UTF-8
exec >/var/log/desktop.log 2>&1
pidof systemd-udevd || /lib/systemd/systemd-udevd --daemon
udevadm trigger -s input -s drm -c add
udevadm settle
rm -f /tmp/.X0-lock
# A terminal that starts beside the window manager, not after it, may never get its window.
exec xinit /bin/sh -c 'xsetroot -solid steelblue; xset r off
  exec openbox --startup "xterm -fa Monospace -fs 11 -geometry 90x24+20+20"' \
  -- :0 -nolisten tcp -s 0 -dpms -extension GLX vt1
END
  mkdir -p etc/X11/xorg.conf.d
  cat >etc/X11/xorg.conf.d/screen.conf <<'END'
Section "Device"
  Identifier "screen"
  Driver "modesetting"
  Option "AccelMethod" "none"
EndSection
END
fi
chmod 755 sbin/shutdown etc/guestyard/*
