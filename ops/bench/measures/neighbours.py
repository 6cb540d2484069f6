"""How much of a core a sandbox with one busy process gets, beside one that tries to take every core."""

from ops.bench.site import Site, finished

SHARE = """python3 -c '
import time
time.sleep({settle})
began, used = time.monotonic(), time.process_time()
while time.monotonic() < began + {seconds}:
    pass
print((time.process_time() - used) / (time.monotonic() - began))'"""
# Each waits for the last to be there, so that the first ones do not slow the start of the others.
CROWD = """mkfifo start; exec 3<>start
for i in $(seq {count}); do {starter} sh -c 'read go <&3; while :; do :; done' & done
echo begun; seq {count} >&3; wait"""


async def measure(site: Site) -> None:
    count, share = site.size(200, 2), SHARE.format(settle=site.size(3, 0), seconds=site.size(5, 0.05))
    async with site.deployment() as yard:
        await yard.start()
        site.table.row("alone", f"{float((await finished(yard, script=share)).report or 0):.2f} of a core")
        for name, starter in (("processes", ""), ("sessions", "setsid")):
            crowd = await yard.client().submit(script=CROWD.format(count=count, starter=starter))
            await yard.prints(crowd, "begun")
            got = float((await finished(yard, script=share)).report or 0)
            site.table.row(f"beside {count} busy {name}", f"{got:.2f} of a core", "over 0.2", got > 0.2)
            await yard.client().cancel(crowd.id)
            await yard.settles()
