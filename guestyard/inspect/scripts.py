"""The shell scripts that run Inspect's commands in a Linux guest, as any of its users."""

import posixpath
import shlex

# The guest's own PATH may have folders that the model can write to, and root runs these programs.
_SYSTEM_PATH = "PATH=/usr/sbin:/usr/bin:/sbin:/bin"

WHO_AM_I = f"{_SYSTEM_PATH}; id -u; id -un"

# Leaves in "$@" the command that changes to the user in $1. A number needs no account.
# The user is given the command's pipes, or it could not open /dev/stderr.
_BECOME = f"""\
if guestyard=$({_SYSTEM_PATH}; getent passwd -- "$1"); then set -- --init-groups
else case $1 in
  *[!0-9]*) printf 'The guest has no user %s.\\n' "$1" >&2; exit 126 ;;
  *) guestyard=$1::$1:$1::/:; set -- --clear-groups ;;
esac; fi
IFS=: read -r USER _ guestyard_uid guestyard_gid _ HOME _ <<END
$guestyard
END
export USER HOME LOGNAME="$USER"
({_SYSTEM_PATH}; for pipe in /proc/self/fd/[012]; do [ ! -p $pipe ] || chown "$guestyard_uid" $pipe; done)
guestyard=$({_SYSTEM_PATH}; command -v setpriv || echo /usr/bin/setpriv)
set -- "$guestyard" --reuid="$guestyard_uid" --regid="$guestyard_gid" "$1"
"""


def script_for(command: list[str], cwd: str | None, user: str | None, env: dict[str, str]) -> str:
    """`exec` runs a program, and never a builtin of the shell. Only root can change to another `user`."""
    lines = [f"cd {shlex.quote(posixpath.join('.', cwd))} || exit"] if cwd else []
    if user is None:
        return "\n".join([*lines, f"exec {shlex.join(command)}"])
    lines += [f"set -- {shlex.quote(user)}", _BECOME]
    lines += [f"{name}={shlex.quote(env[name])}" for name in ("HOME", "USER", "LOGNAME") if name in env]
    return "\n".join([*lines, f'exec "$@" -- {shlex.join(command)}'])


def _system_command(script: str, *arguments: str) -> list[str]:
    return ["/bin/sh", "-c", f"export {_SYSTEM_PATH} LC_ALL=C; {script}", "sh", *arguments]


def reading(path: str, most_bytes: int) -> list[str]:
    return _system_command('head -c "$2" -- "$1"', posixpath.join(".", path), str(most_bytes))


def writing(path: str) -> list[str]:
    path = posixpath.join(".", path)
    return _system_command('mkdir -p "$2" && tee "$1" >/dev/null', path, posixpath.dirname(path))


def giving_project_to(user: str) -> list[str]:
    return _system_command('chown -R -- "$1" .', user)
