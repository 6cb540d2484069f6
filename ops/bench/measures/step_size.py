"""What Redis keeps of an agent's step with 2 kB of output, in finished jobs of 20 steps.

The output is random, and each command differs. The figure includes the step's share of its job's own records.
"""

from contextlib import closing

from ops.bench.meters import redis_key_bytes
from ops.bench.model import roomy_models
from ops.bench.site import Site, finished
from tests.rig.model_server import ModelServer, say, shell

RANDOM = "head -c {} /dev/urandom | base64"
COMMANDS = {
    "printed at once": RANDOM.format(1500),
    "printed in two parts, with a pause": f"{RANDOM.format(750)}; sleep 0.3; {RANDOM.format(750)}",
}


async def measure(site: Site) -> None:
    jobs, steps = site.size((3, 20), (1, 1))
    with closing(ModelServer()) as model:
        async with site.deployment(models=roomy_models(model.url)) as yard:
            await yard.start()
            await finished(yard, script="true")
            for name, command in COMMANDS.items():
                task = model.script(*(shell(f"{command} # {step}") for step in range(steps)), say("Done."))
                before = redis_key_bytes(site.redis)
                for _ in range(jobs):
                    await finished(yard, task=task)
                site.table.under(name, (redis_key_bytes(site.redis) - before) / 1000 / jobs / steps, 5, "kB")
