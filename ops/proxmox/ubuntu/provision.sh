#!/bin/bash
# Run once by cloud-init, inside the VM that becomes the Ubuntu template.
set -Eeuxo pipefail
export DEBIAN_FRONTEND=noninteractive
trap 'touch /var/lib/guestyard-failed' ERR

# The node calls this until it succeeds: after the reboot, once root can open a window on the desktop.
cat >/usr/local/sbin/guestyard-seal <<'END'
#!/bin/sh
if [ -e /var/lib/guestyard-failed ]; then
  tail -n 30 /var/log/cloud-init-output.log
  exit 3
fi
[ ! -e /run/guestyard-building ] && pgrep -x xfwm4 >/dev/null || exit 1
DISPLAY=:0 python3 -c 'import tkinter; tkinter.Tk()' || exit 1
# Each clone then draws its own.
: >/etc/machine-id
END
touch /run/guestyard-building
chmod +x /usr/local/sbin/guestyard-seal

# Updates in the background would hold apt's lock against a job.
systemctl mask --now apt-daily.timer apt-daily-upgrade.timer unattended-upgrades.service

add() { apt-get -o DPkg::Lock::Timeout=600 install --yes --no-install-recommends "$@"; }
apt-get update
# First, so that the node hears of a failure below.
add qemu-guest-agent
systemctl start qemu-guest-agent
# The cloud image's kernel lacks display drivers. Without its recommendations, Xfce has no screen lock.
add linux-image-generic xserver-xorg x11-xserver-utils dbus-x11 lightdm lightdm-gtk-greeter \
  xfce4 xfce4-terminal xterm adwaita-icon-theme fonts-dejavu-core xclip libxtst6 \
  python3 python3-tk python3-pip python3-venv git curl
apt-get clean

# -ac opens the display to every local user, and so to the runner, which is root.
mkdir -p /etc/lightdm/lightdm.conf.d
cat >/etc/lightdm/lightdm.conf.d/50-guestyard.conf <<'END'
[Seat:*]
autologin-user=ubuntu
autologin-session=xfce
user-session=xfce
xserver-command=X -ac -s 0 -dpms
END
printf 'XKBMODEL="pc105"\nXKBLAYOUT="us"\n' >/etc/default/keyboard
systemctl set-default graphical.target

# Clones boot without cloud-init, whose network settings name this VM's MAC address.
touch /etc/cloud/cloud-init.disabled
rm -f /etc/netplan/*.yaml
install -m 600 /dev/stdin /etc/netplan/50-guestyard.yaml <<'END'
network:
  version: 2
  ethernets:
    any:
      match: {name: "e*"}
      dhcp4: true
      dhcp-identifier: mac
END
# Clones would share these host keys, and nothing connects to a guest.
systemctl mask ssh.service ssh.socket
rm -f /etc/ssh/ssh_host_*

systemctl --no-block reboot
