#!/bin/bash
# Run once by cloud-init, inside the VM that becomes the Ubuntu template.
set -Eeuo pipefail
export DEBIAN_FRONTEND=noninteractive

# The cloud image's kernel lacks display drivers. Without its recommendations, Xfce has no screen lock.
PACKAGES=(
  linux-image-generic xserver-xorg x11-xserver-utils dbus-x11 lightdm lightdm-gtk-greeter
  xfce4 xfce4-terminal xterm adwaita-icon-theme fonts-dejavu-core xclip libxtst6
  python3 python3-tk python3-venv git curl ca-certificates
)

# The node reads the serial port. It is opened for each line, because its login prompt hangs up on other users.
report() { printf 'guestyard: %s\n' "$@" >>/dev/ttyS0 || true; }

fail() {
  report "$@" failed
  exit 1
}

fail_with_log() {
  local lines
  mapfile -t lines < <(tail -n 15 /var/log/cloud-init-output.log)
  fail "${lines[@]}" "Line $1 of provision.sh ended with an error."
}
trap 'fail_with_log $LINENO' ERR

# within SECONDS COMMAND...
within() {
  local end=$((SECONDS + $1))
  until "${@:2}" >/dev/null 2>&1; do
    ((SECONDS < end)) || return 1
    sleep 2
  done
}

has_route() { [ -n "$(ip -4 route show default)" ]; }

check_network() {
  local mirror host resolvers
  report "waiting for an address"
  within 60 has_route ||
    fail "The guest got no address and gateway from DHCP. Check that its bridge has a DHCP server with" \
      "addresses left. If that is the node, its firewall must accept UDP port 67: prepare.sh adds the rule."
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | sed -n 1p)
  host=$(cut -d/ -f3 <<<"$mirror")
  report "it has the address $(hostname -I | cut -d' ' -f1), and is looking up $host"
  if ! within 45 getent ahostsv4 "${host%:*}"; then
    resolvers=$(sed -n 's/^nameserver //p' /run/systemd/resolve/resolv.conf | paste -sd' ')
    fail "The guest has no DNS: it could not look up $host at its resolvers (${resolvers:-it has none})." \
      "On the guests' own network, check the node's DNS. On a bridge of yours, see --dns in prepare.sh."
  fi
  within 45 curl --silent --head --max-time 15 "$mirror" ||
    fail "The guest has DNS but no internet: it could not connect to $host. Check the NAT, and the node's" \
      "FORWARD chain, which Docker closes."
}

add() { apt-get -o DPkg::Lock::Timeout=300 install --yes --no-install-recommends "$@"; }

check_network

# The node calls this until it succeeds: after the reboot, once root can open a window on the desktop.
cat >/usr/local/sbin/guestyard-seal <<'END'
#!/bin/sh
[ ! -e /run/guestyard-building ] && pgrep -x xfwm4 >/dev/null || exit 1
DISPLAY=:0 python -c 'import tkinter; tkinter.Tk()' || exit 1
# Each clone then draws its own.
: >/etc/machine-id
ln -sf /etc/machine-id /var/lib/dbus/machine-id
END
touch /run/guestyard-building
chmod +x /usr/local/sbin/guestyard-seal

# Updates in the background would hold apt's lock against a job.
systemctl mask --now apt-daily.timer apt-daily-upgrade.timer unattended-upgrades.service
# After an install it restarts services, among them the one that runs this script, and later the guest agent.
rm -f /etc/apt/apt.conf.d/99needrestart

report "installing the guest agent"
apt-get update --error-on=any
add qemu-guest-agent
report "installing the desktop, Python and git"
add "${PACKAGES[@]}"
apt-get clean

report "setting up Python and the desktop"
# The system's pip refuses to install, and cannot upgrade what apt installed. A virtual environment in
# /usr/local comes first on every PATH, and gives jobs `python` and a pip that does both.
/usr/bin/python3 -m venv --system-site-packages /usr/local
/usr/local/bin/python -c 'import ssl, tkinter'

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

# Clones boot without cloud-init, and keep the network settings that it wrote.
touch /etc/cloud/cloud-init.disabled
# Clones would share these host keys, and nobody logs in to a guest.
systemctl mask ssh.service ssh.socket
rm -f /etc/ssh/ssh_host_*

report "restarting, and waiting for the desktop"
systemctl --no-block reboot
