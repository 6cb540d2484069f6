import asyncio
import re

from tests.rig.basics import until


class Chat:
    """A chat server's side of the tool: the model's calls, and the filter's routes."""

    def __init__(self, yard, chat_id=None, key="chat", user="ann", url=None):
        self.chat_id = chat_id
        self.filter = yard.http(key, url)
        headers = {"X_OpenWebUI_User_Id": user} | (
            {"X_OpenWebUI_Chat_Id": chat_id.encode()} if chat_id else {}
        )
        self.http = yard.http(key, url, **headers)

    async def call(self, message_id=None, **arguments):
        headers = {"X-OpenWebUI-Message-Id": message_id} if message_id else {}
        response = await self.http.post("/tools/vm_agent", json=arguments, headers=headers)
        assert response.status_code == 200, response.text
        return response.json()

    def start(self, task, **more):
        return asyncio.create_task(self.call(task=task, os="ubuntu", **more))

    async def jobs(self, count=1):
        """The user's jobs, oldest first, once there are that many."""

        async def look():
            jobs = (await self.http.get("/v1/jobs")).json()["jobs"]
            return jobs[::-1] if len(jobs) >= count else None

        return await until(look)

    async def get(self, what):
        return (await self.filter.get(f"/vm/{what}/{self.chat_id}")).json()

    async def pick_up(self):
        return await until(lambda: self.get("confirm"))

    async def decide(self, question, decision, text=None):
        body = {"id": question["id"], "decision": decision, "text": text}
        return (await self.filter.post(f"/vm/confirm/{self.chat_id}", json=body)).json()


def session_id(said):
    return re.search(r'session_id "([0-9a-f]{32})"', said)[1]
