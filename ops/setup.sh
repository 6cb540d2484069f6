#!/bin/sh
# Prepares a checkout: system packages, uv, and a virtual environment in .venv. Safe to run again.
#
#   ops/setup.sh run    what `make demo` needs
#   ops/setup.sh dev    that, and the test tools and Python's linters
#   ops/setup.sh lint   dev, and the linters for Lua and JavaScript: luacheck and Biome
#   ops/setup.sh all    dev, and what the slow tests need: QEMU, an image builder, PowerShell, Wine,
#                       Chromium, Prometheus, buildah, Compose, Helm, Kubernetes, etcd, SeaweedFS and Gitea
set -eu
cd "$(dirname "$0")/.."
mode=${1:-run}
biome_version=2.4.10

say() { echo "setup: $*" >&2; }
have() { command -v "$1" >/dev/null 2>&1; }

find_python() {
  for candidate in python3 python3.14 python3.13 python3.12 python3.11; do
    if "$candidate" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
}

missing=""
have redis-server || missing="$missing redis-server"
have bwrap || missing="$missing bubblewrap"
# Sandboxes run the Python in /usr, whichever one runs Guestyard.
[ -x /usr/bin/python3 ] || [ -x /usr/local/bin/python3 ] || missing="$missing python3"
[ -n "$(find_python)" ] || missing="$missing python3-venv"
have git || missing="$missing git"
[ "$mode" = run ] || have ps || missing="$missing procps"
[ "$mode" = run ] || have qemu-ga || [ -x /usr/sbin/qemu-ga ] || missing="$missing qemu-guest-agent"
[ "$mode" = run ] || have curl || missing="$missing curl"
[ "$mode" = run ] || have shellcheck || missing="$missing shellcheck"
[ "$mode" = run ] || have ip || [ -x /usr/sbin/ip ] || missing="$missing iproute2"
[ "$mode" != lint ] || have luacheck || missing="$missing lua-check"
if [ "$mode" = all ]; then
  have qemu-system-x86_64 || missing="$missing qemu-system-x86"
  have qemu-img || missing="$missing qemu-utils"
  have mmdebstrap || missing="$missing mmdebstrap"
  [ -x /sbin/depmod ] || missing="$missing kmod"
  [ -x /sbin/mke2fs ] || missing="$missing e2fsprogs"
  have wine || missing="$missing wine wine64"
  have prometheus || missing="$missing prometheus"
  have buildah || missing="$missing buildah"
  have chromium || missing="$missing chromium fonts-dejavu-core"
  # The tests run these in a sandbox, which sees only /usr.
  [ -x /usr/bin/javac ] || missing="$missing default-jdk-headless"
  [ -x /usr/bin/man ] || missing="$missing man-db"
  [ -x /usr/bin/npm ] || [ -x /usr/local/bin/npm ] || missing="$missing npm"
  [ -x /usr/bin/pip ] || [ -x /usr/local/bin/pip ] || missing="$missing python3-pip"
fi

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

install_packages() {
  have apt-get && { [ "$(id -u)" = 0 ] || have sudo; } || return 1
  say "installing with apt-get:$missing"
  as_root apt-get update -qq || say "apt-get update failed; trying the lists that are here"
  # shellcheck disable=SC2086
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    ca-certificates $missing >/dev/null || return 1
  [ -d /run/systemd/system ] || return 0
  for service in $missing; do
    case "$service" in redis-server | prometheus)
      say "turning off the $service service that the package started; Guestyard and its tests start their own"
      as_root systemctl disable --now "$service" || true
    esac
  done
}

if [ -n "$missing" ] && ! install_packages; then
  say "missing, and cannot be installed from here:$missing"
  say "going on without; install them with your package manager for the real thing"
fi

if [ ! -x .venv/bin/uv ]; then
  python=$(find_python)
  [ -n "$python" ] || { say "Python 3.11 or later is missing, with its venv module"; exit 1; }
  say "creating .venv with $python, and installing uv in it"
  "$python" -m venv .venv
  .venv/bin/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
fi

wanted=$(cat pyproject.toml constraints.txt | cksum)
if [ "$mode" = run ]; then stamp=.venv/installed-run; else stamp=.venv/installed-dev; fi
if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
  say "installing guestyard in .venv, with the versions in constraints.txt"
  # Compiled now, because the tests start many processes, which may not be allowed to keep bytecode.
  if [ "$mode" = run ]; then set -- .; else set -- '.[dev,inspect]' --compile-bytecode; fi
  .venv/bin/uv pip install --quiet --python .venv/bin/python --constraint constraints.txt --editable "$@"
  echo "$wanted" >"$stamp"
fi

# Debian has neither PowerShell nor a Python built for Windows, nor Kubernetes' servers, nor Biome.
from_conda() {
  # Two levels down, or that Python would take .venv/pyvenv.cfg for its own.
  folder=.venv/conda/$1
  shift
  [ ! -e "$folder/installed" ] || return 0
  if ! have micromamba; then
    say "missing, and cannot be installed without micromamba: $folder. The checks that need it will be skipped"
    return 0
  fi
  say "installing $folder from conda-forge: $*"
  rm -rf "$folder"
  if micromamba create --quiet --yes --prefix "$PWD/$folder" --channel conda-forge "$@" >/dev/null; then
    touch "$folder/installed"
  else
    say "could not install $folder; going on without"
  fi
}

if [ "$mode" = lint ]; then
  from_conda "biome-$biome_version" "biome==$biome_version"
  ln -sf "../conda/biome-$biome_version/bin/biome" .venv/bin/biome
fi

if [ "$mode" = all ]; then
  have pwsh || from_conda powershell powershell
  from_conda ops kubernetes-helm kubernetes-server kubernetes-client etcd seaweedfs docker-compose
  # Apart, because it brings its own git and Perl.
  from_conda gitea gitea
  # The oldest Python that the runner supports.
  from_conda windows-python --platform win-64 python=3.8
  # pip lands in lib, which hides the standard library in Lib from Wine.
  [ "$(uname)" != Linux ] || rm -rf .venv/conda/windows-python/lib
fi
