"""The scripted model. No two of its replies are alike, so two attempts at one step can be told apart."""

import json
import random
import re
import secrets
import time

from tests.chaos.workload import STAMP
from tests.rig.model_server import HANG, ModelServer, Raw, call, may_call, replies_in, say, shell, task_of

ERRORS = [
    Raw(b'{"error": {"message": "Loading the model"}}', 503, {}),
    Raw(b'{"error": {"message": "Slow down"}}', 429, {"Retry-After": "1"}),
    Raw(b"Internal error", 500, {}),
    Raw(say("A reply that breaks off").body[:150]),
]
HANGS = [HANG]


class Model(ModelServer):
    """While it has `troubles`, half of its requests meet one."""

    def __init__(self, plans, history):
        super().__init__()
        self.troubles = []
        self._plans = {plan.task: plan for plan in plans}
        self._history = history
        # Killed workers hang up in mid-request.
        self._server.handle_error = lambda *_: None

    def reply_to(self, request):
        messages = request["messages"]
        plan = self._plans[task_of(request)]
        if (troubles := self.troubles) and random.random() < 0.5:
            self._history.add("troubled", job=plan.number)
            return random.choice(troubles)
        earlier = [STAMP.search(json.dumps(each))[0] for each in replies_in(request)]
        step, stamp = len(earlier), f"s{len(earlier)}-{secrets.token_hex(4)}"
        notes = re.findall(r"note-\d+", " ".join(m["content"] for m in messages if m["role"] == "user"))
        asked = {"model": request["model"], "earlier": earlier, "notes": notes, "stamp": stamp}
        self._history.add("asked", job=plan.number, **asked)
        # A kept task has more to do in the same guest once a message has sent it back to work.
        if plan.keep != "never" and step == len(plan.steps) + 1 and may_call(request):
            return shell(plan.command(stamp, 0))
        if step >= len(plan.steps) or not may_call(request):
            return say(f"This is report {stamp}.")
        time.sleep(plan.steps[step].thinks_for)
        if plan.steps[step].asks:
            return call("ask_user", question=f"May I go on after {stamp}?")
        return shell(plan.command(stamp, plan.steps[step].runs_for))
