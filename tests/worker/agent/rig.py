"""Reading what the scripted model was sent, and scripts that depend on it."""

import re
import threading

import pytest

from guestyard import ApiError
from tests.rig.model_server import may_call, say


def said(request, role="user"):
    return [message["content"] for message in request["messages"] if message["role"] == role]


def last_said(request):
    return request["messages"][-1]["content"]


def notes(request):
    """What the service added to tool results."""
    return re.findall(r"\[Note from the system: (.*)\]", "\n".join(said(request, "tool")))


def offered(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]


def extends(request, before):
    old = before["messages"]
    return request["messages"][: len(old)] == old and request.get("tools") == before.get("tools")


def or_report(reply, report="Best effort."):
    """The reply, or a report once no call is allowed."""
    return lambda request: reply if may_call(request) else say(report)


def models(model, **settings):
    return {"default": {"base_url": model.url, "name": "scripted", **settings}}


async def statuses(yard, job):
    return [event["status"] for event in await yard.events(job, "tool_result")]


async def refusal(work):
    with pytest.raises(ApiError) as caught:
        await work
    return caught.value.status


class Held:
    """A reply that the model keeps back until the test lets it go."""

    def __init__(self, reply):
        self.reply, self.asked, self._go = reply, False, threading.Event()

    def __call__(self, request):
        self.asked = True
        self._go.wait(60)
        return self.reply

    def release(self):
        self._go.set()
