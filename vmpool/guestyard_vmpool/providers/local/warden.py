"""The process outside a guest that starts it and its proxy, limits its memory and CPU, and kills it.

It belongs to no worker, so the guest outlives the one that made it. It reads its plan as JSON from
standard input, and closes standard output once the guest is started.
"""

import fcntl
import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

from guestyard_vmpool.network import listeners
from guestyard_vmpool.network.files import PROXY
from guestyard_vmpool.providers.local.fair_share import FairShare
from guestyard_vmpool.providers.local.proxy_starter import ProxyStarter
from guestyard_vmpool.runner.processes import adopt_orphans, descendants, kill_descendants, send

POLL_SECONDS = 0.25
PAUSE, RESUME, STOP = b"p", b"r", b"s"
# In a plan's command, the descriptor to which bubblewrap writes the id of the sandbox's first process.
INFO_DESCRIPTOR = "descriptor:info"
_PAGE = os.sysconf("SC_PAGE_SIZE")


def _resident(pid: int) -> int:
    with suppress(OSError, IndexError), open(f"/proc/{pid}/statm") as file:
        return int(file.read().split()[1]) * _PAGE
    return 0


def _proportional(pid: int) -> int:
    with suppress(OSError, IndexError), open(f"/proc/{pid}/smaps_rollup") as file:
        return int(file.read().partition("Pss:")[2].split()[0]) * 1024
    return _resident(pid)


def _limit_memory(tree: list[int], limit: int) -> None:
    """Resource limits hold for each process alone, so the sum is enforced here, largest process first."""
    # Resident sizes count shared pages many times, but are far cheaper to read.
    if sum(map(_resident, tree)) <= limit:
        return
    sizes = sorted((_proportional(pid), pid) for pid in tree)
    while sum(size for size, _ in sizes) > limit:
        send(sizes.pop()[1], signal.SIGKILL)


def _signal_all(number: int) -> None:
    reached: set[int] = set()
    while fresh := set(descendants(os.getpid())) - reached:
        for pid in fresh:
            send(pid, number)
        reached |= fresh
        # Once woken, they may make new processes for ever.
        if number == signal.SIGCONT:
            return


def _readable(text: str) -> int:
    reading, writing = os.pipe()
    os.write(writing, text.encode())
    os.close(writing)
    return reading


def _start(plan: dict[str, Any], descriptors: dict[str, int]) -> subprocess.Popen[bytes]:
    with suppress(FileNotFoundError):
        os.unlink("socket")
    files = descriptors | {name: _readable(text) for name, text in plan.get("files", {}).items()}
    user = plan.get("user")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
        listener.listen(64)
        return subprocess.Popen(
            [str(files.get(word, word)) for word in plan["command"]],
            stdin=listener.fileno(),
            stdout=subprocess.DEVNULL,
            # A pipe, because the guest could reopen a file of the host's through /proc.
            stderr=subprocess.PIPE,
            pass_fds=list(files.values()),
            cwd="/",
            env=plan["environment"],
            user=user,
            group=user,
            extra_groups=None if user is None else [],
        )


def _start_with_network(plan: dict[str, Any]) -> tuple[subprocess.Popen[bytes], socket.socket | None]:
    """Also returns the socket on which the guest's connections to its proxy arrive."""
    if INFO_DESCRIPTOR not in plan["command"]:
        listener = listeners.for_hand_over() if plan.get("hands_over") else None
        return _start(plan, {}), listener
    # Before the guest can answer a worker, who then looks for it.
    open(PROXY, "w").close()
    reading, writing = os.pipe()
    guest = _start(plan, {INFO_DESCRIPTOR: writing})
    os.close(writing)
    with open(reading, "rb") as info:
        said = info.read()
    try:
        return guest, listeners.inside_sandbox(json.loads(said)["child-pid"], plan["user"])
    except (OSError, ValueError):
        # If bubblewrap has failed, it says why. Otherwise the guest goes on with no network.
        os.unlink(PROXY)
        return guest, None


def _reap() -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _next_order(orders: int, proxy: ProxyStarter | None) -> bytes:
    """Waits a moment for one, and meanwhile starts the proxy if the guest calls for it."""
    awaited = [proxy.listener.fileno()] if proxy and proxy.is_awaited() else []
    ready = select.select([orders, *awaited], [], [], POLL_SECONDS)[0]
    if proxy and proxy.listener.fileno() in ready:
        proxy.start()
    return os.read(orders, 1) if orders in ready else b""


def _is_wanted(plan: dict[str, Any]) -> bool:
    if plan["tether"]:
        try:
            os.kill(plan["tether"], 0)
        except OSError:
            return False
    # To destroy a guest is first of all to rename its folder.
    return os.path.isdir(plan["folder"])


def _guard(plan: dict[str, Any]) -> None:
    with suppress(FileExistsError):
        os.mkfifo("orders", 0o600)
    orders = os.open("orders", os.O_RDWR)
    if not _is_wanted(plan):
        return
    guest, listener = _start_with_network(plan)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    proxy, share, is_paused = ProxyStarter(listener) if listener else None, FairShare(), False
    while _is_wanted(plan) and guest.poll() is None and (order := _next_order(orders, proxy)) != STOP:
        if order:
            is_paused = order == PAUSE
            _signal_all(signal.SIGSTOP if is_paused else signal.SIGCONT)
        _reap()
        if proxy:
            proxy.limit_hand_overs()
        # Only a sandbox has this limit. A VM's memory and CPUs are those of its hardware.
        if "memory_bytes" in plan:
            tree = [pid for pid in descendants(os.getpid()) if not (proxy and proxy.runs_as(pid))]
            _limit_memory(tree, plan["memory_bytes"])
            if not is_paused:
                share.balance(tree)
    if guest.poll() is not None and guest.stderr and select.select([guest.stderr], [], [], 0)[0]:
        os.write(2, os.read(guest.stderr.fileno(), 2000))


def _kill_everything() -> None:
    while True:
        kill_descendants(os.getpid(), seconds=1)
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return


def _take(lock: int) -> bool:
    """False if the guest has a warden already. Anyone who only looks holds the lock shared, and briefly."""
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        fcntl.flock(lock, fcntl.LOCK_UN)
        time.sleep(0.001)


def main() -> None:
    plan = json.load(sys.stdin)
    # The worker waits for the first process, and so is left with no child.
    if os.fork():
        os._exit(0)
    os.chdir(plan["folder"])
    # Never closed: it is released as this process ends, after all of the guest's.
    lock = os.open("lock", os.O_RDWR)
    if not _take(lock):
        return
    adopt_orphans()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        _guard(plan)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        _kill_everything()


if __name__ == "__main__":
    main()
    os._exit(0)
