"""Who gets into a job's guest, by every way in. A real worker serves those who do."""

import json
from dataclasses import dataclass, field

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from guestyard.types.errors import JobNotFoundError
from guestyard.types.transcript import Call, Visit
from tests.rig.deployment import secret
from tests.rig.model_server import say, shell

pytestmark = pytest.mark.slow

IN = "in"
AS_AUTHOR = {"run_as_author": True}
WITH_SECRETS = AS_AUTHOR | {"secrets": {"TOKEN": "planted-0f9e8d7c6b5a"}}
# It ends at once where the author's secret is, and lasts where it is not.
STAYS_WITHOUT_IT = 'test -n "$TOKEN" || sleep 600'
MCP_WORDS = {
    "no secret": IN,
    "only an admin may enter": 403,
    str(JobNotFoundError()): 404,
    "operator holds": 409,
    "not of a guest from start_guest": 409,
}


async def manual(yard, _model, key="alice", user=None):
    return await yard.client(key, user).submit(manual=True)


async def behind_gateway(yard, model):
    return await manual(yard, model, "chat", "u1")


async def kept(yard, _model):
    return await yard.client().wait((await yard.client().submit(script="true", keep="always")).id)


def run_by(key):
    return lambda yard, model: yard.client(key).run_agent("helper", model.script(shell("sleep 600")))


async def ended_run(yard, model):
    task = model.script(shell(STAYS_WITHOUT_IT), say("Done."))
    return await yard.final(await yard.client("member").run_agent("helper", task))


async def following(yard, model):
    return await yard.client("member").submit(manual=True, follows=(await ended_run(yard, model)).id)


async def replaying(yard, model):
    return await yard.client("member").replay((await ended_run(yard, model)).id)


@dataclass
class Case:
    """`answers` has what each caller gets: a key, KEY/USER behind a gateway, or the job's read-only link."""

    make: object
    answers: dict
    agent: dict = field(default_factory=dict)
    is_held: bool = False


CASES = {
    "a job": Case(manual, {"alice": IN, "admin": IN, "bob": 404, "guest": 403, "link": 401, "nobody": 401}),
    "a kept job": Case(kept, {"alice": IN, "admin": IN, "bob": 404, "link": 401}),
    "a job behind a gateway": Case(
        behind_gateway, {"chat/u1": IN, "chat/u2": 404, "other-chat/u1": 404, "chat": 400, "admin": IN}
    ),
    "a run of a plain agent": Case(run_by("member"), {"member": IN, "ann": 404, "admin": IN}),
    "a run by a key that may do no more": Case(run_by("guest"), {"guest": 403, "ann": 404, "admin": IN}),
    "a run as the author": Case(run_by("member"), {"member": 403, "ann": 404, "admin": IN}, AS_AUTHOR),
    "a run with secrets": Case(run_by("member"), {"member": 403, "ann": 404, "admin": IN}, WITH_SECRETS),
    "the author's own run with secrets": Case(run_by("ann"), {"ann": 403, "link": 401}, WITH_SECRETS),
    "a job that follows such a run": Case(following, {"member": IN, "ann": 404}, WITH_SECRETS),
    "a replay of such a run": Case(replaying, {"member": IN, "ann": 404}, WITH_SECRETS),
    "a held job": Case(manual, {"alice": 409, "admin": 409, "bob": 404}, is_held=True),
    "a held job that is kept": Case(kept, {"alice": 409, "admin": 409, "link": 401}, is_held=True),
}


class Visitor:
    """Each way gives IN, or the status of its refusal."""

    def __init__(self, yard, job, who, link):
        key, _, user = who.partition("/")
        self._who, self._id, self._path = who, job.id, f"{yard.url}/v1/jobs/{job.id}"
        # A link's token is tried both where it belongs and as a key.
        self._query = f"?view={link}" if key == "link" else ""
        self._headers = {"X-Guestyard-User": user} if user else {}
        if key != "nobody":
            self._headers["Authorization"] = f"Bearer {link if key == 'link' else secret(key)}"
        self._http = yard.http(None)

    async def command(self):
        body = {"name": "exec", "arguments": {"command": "echo ${TOKEN-no secret}"}}
        reply = await self._send("POST", "calls", json=body)
        if reply.status_code != 200:
            return reply.status_code
        assert reply.json()["output"].strip() == "no secret" or self._who == "admin"
        return IN

    async def terminal(self):
        return await self._open("terminal")

    async def port(self):
        return await self._open("ports/9", guest_says="port 9")

    async def screen(self):
        return await self._open("screen", guest_says="no screen")

    async def mcp(self):
        """Once a key is let through, a refusal is a tool's result, with words in place of a status."""
        asked = {"name": "shell", "arguments": {"guest_id": self._id, "command": "echo ${TOKEN-no secret}"}}
        reply = await self._http.post(
            f"/mcp/guest{self._query}",
            headers=self._headers | {"Accept": "application/json, text/event-stream"},
            json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": asked},
        )
        if reply.status_code != 200:
            return reply.status_code
        return next((answer for words, answer in MCP_WORDS.items() if words in reply.text), reply.text)

    async def statuses_around(self, call_id):
        """Of the routes for a call that somebody else has made."""
        routes = [("GET", ""), ("POST", "/cancel"), ("GET", "/streams/stdout"), ("GET", "/picture")]
        replies = [await self._send(method, f"calls/{call_id}{rest}") for method, rest in routes]
        return {reply.status_code for reply in [*replies, await self._send("POST", "keep-alive")]}

    async def _send(self, method, rest, **options):
        url = f"{self._path}/{rest}{self._query}"
        return await self._http.request(method, url, headers=self._headers, **options)

    async def _open(self, rest, guest_says=None):
        """A sandbox has no screen, and nothing on that port. Only its worker can say so."""
        url = f"ws{self._path.removeprefix('http')}/{rest}{self._query}"
        try:
            async with connect(url, additional_headers=self._headers, proxy=None) as socket:
                notice = json.loads(await socket.recv())
        except InvalidStatus as refusal:
            return refusal.response.status_code
        is_in = guest_says in notice["detail"] if guest_says else notice["type"] == "open"
        return IN if is_in else notice["status"]


WAYS = [Visitor.command, Visitor.terminal, Visitor.port, Visitor.screen]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
async def test_who_gets_in(share, model, case):
    yard = await share(worker=True, **case.agent)
    admin, job = yard.client("admin"), await case.make(yard, model)
    link = (await yard.http("admin").post(f"/v1/jobs/{job.id}/link")).json()["token"]
    # Its output is long enough to be downloaded by itself.
    earlier = await admin.guest_of(job.id).call("exec", command="head -c 100000 /dev/zero")
    assert earlier.stdout.url
    if case.is_held:
        await admin.hold(job.id)

    for who, expected in case.answers.items():
        visitor = Visitor(yard, job, who, link)
        assert {way.__name__: await way(visitor) for way in WAYS} == {w.__name__: expected for w in WAYS}, who
        # It serves only manual jobs.
        assert await visitor.mcp() == (409 if expected == IN and job.kind != "manual" else expected), who
        if expected not in (IN, 409):
            assert await visitor.statuses_around(earlier.call_id) == {expected}, who

    entered = {who for who, expected in case.answers.items() if expected == IN}
    transcript = await admin.transcript(job.id)
    assert {visit.by for visit in transcript.every(Visit) if visit.way == "terminal"} == entered
    assert sum(call.name == "exec" for call in transcript.every(Call)) == 1 + len(entered)
