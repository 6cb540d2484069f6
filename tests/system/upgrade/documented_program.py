"""A user's program, written from the release's docs alone. It must go on working, unchanged.

It needs GUESTYARD_URL, GUESTYARD_KEY, an empty working folder, and a task for which the model asks one
question and then runs `wc -l < sales.csv > count.txt`. It uses its own interpreter's client and command.
"""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
import uuid
import zipfile
from pathlib import Path

from guestyard import ApiError, Client, State

TASK = sys.argv[1]
NAME = f"p{uuid.uuid4().hex[:8]}"
SALES = Path("sales.csv")


def with_the_client(client):
    job = client.submit(TASK, files=[SALES], project=NAME, checks=["test -s count.txt"], labels={"a": "b"})
    while (job := client.wait(job.id)).question:
        client.answer(job.id, job.question.id, "By month.")
    assert (job.state, job.labels, job.check_results[0].passed) == (State.DONE, {"a": "b"}, True), job
    assert (job.saved.files, job.saved.size, job.files_note) == (2, 10, None), job
    assert {"state", "question", "tool_call", "saved"} <= {event.type for event in client.events(job.id)}
    assert {"prompt", "reply", "call", "result"} <= {each.type for each in client.transcript(job.id).entries}
    assert job.id in [each.id for each in client.jobs(state="done").jobs]

    listing = client.files(job.id)
    assert ([each.path for each in listing.files], listing.commit) == (
        ["count.txt", "sales.csv"],
        job.saved.commit,
    )
    client.download(job.id, "count.txt", "one.txt")
    client.download_zip(job.id, "all.zip")
    assert sorted(client.download_all(job.id, "all")) == [Path("all/count.txt"), Path("all/sales.csv")]
    assert Path("one.txt").read_text() == Path("all/count.txt").read_text() == "2\n"
    assert zipfile.ZipFile("all.zip").read("sales.csv") == SALES.read_bytes()
    assert client.wait(client.replay(job.id).id).state == "done"

    upload = client.upload(SALES)
    same = {client.submit(script="sleep 600", files=[upload.id], idempotency_key=NAME).id for _ in range(2)}
    [sleeper] = same
    next(event for event in client.events(sleeper) if event.type == "tool_call")
    client.cancel(sleeper)
    assert client.wait(sleeper).state == "cancelled"
    assert client.pool().instances

    client.save_agent(NAME, instructions="Be brief.", limits={"steps": 30})
    run = client.wait(client.run_agent(NAME, TASK, files=[SALES], conversation="draft-1").id)
    client.answer(run.id, run.question.id, "By year.")
    assert (client.wait(run.id).state, run.agent, client.agent(NAME).version) == ("done", NAME, 1)
    client.delete_agent(NAME)
    try:
        client.get("0" * 32)
    except ApiError as error:
        refused = error.status
    assert refused == 404


def curl(path, body=None, method=None, **headers):
    """The status and the body. A whole URL is a signed link, and gets no key."""
    if path.startswith("/"):
        path = os.environ["GUESTYARD_URL"] + path
        headers["Authorization"] = f"Bearer {os.environ['GUESTYARD_KEY']}"
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    try:
        response = urllib.request.urlopen(urllib.request.Request(path, data, headers, method=method))
    except urllib.error.HTTPError as error:
        response = error
    with response:
        content = response.read()
    is_json = content and "json" in response.headers["Content-Type"]
    return response.status, json.loads(content) if is_json else content


def over_http():
    form = b'--x\r\nContent-Disposition: form-data; name="file"; filename="note"\r\n\r\nhello\r\n--x--\r\n'
    status, upload = curl("/v1/uploads", form, Content_Type="multipart/form-data; boundary=x")
    assert (status, upload["name"], upload["size"]) == (201, "note", 5)
    script = "cat count.txt note; mkdir bin; echo '#!/bin/sh' > bin/run; chmod +x bin/run"
    request = {"script": script, "project": NAME, "files": [upload["id"]], "limits": {"seconds": 600}}
    status, job = curl("/v1/jobs", request, Idempotency_Key=f"{NAME}-http")
    assert (status, curl("/v1/jobs", request, Idempotency_Key=f"{NAME}-http")[1]["id"]) == (202, job["id"])
    assert curl("/v1/jobs", {"script": "true"}, Idempotency_Key=f"{NAME}-http")[0] == 409

    route = f"/v1/jobs/{job['id']}"
    job = curl(f"{route}?wait=60")[1]
    assert (job["state"], job["exit_code"], job["report"]) == ("done", 0, "2\nhello"), job
    lines = curl(f"{route}/events", Last_Event_ID="1")[1].splitlines()
    events = [json.loads(line[5:]) for line in lines if line.startswith(b"data:")]
    assert (events[0]["id"], events[-1]["state"]) == (2, "done")
    saved = [event for event in events if event["type"] == "saved"][-1]
    assert all(saved[field] == job["saved"][field] for field in ("commit", "files", "size"))

    listing = curl(f"{route}/files")[1]
    program = listing["files"][0]
    assert (program["path"], program["size"], program["executable"]) == ("bin/run", 10, True)
    assert curl(program["url"]) == curl(f"{route}/files/bin/run") == (200, b"#!/bin/sh\n")
    assert curl(job["files_url"]) == curl(listing["zip_url"]) == curl(f"{route}/files.zip")
    assert curl(f"{route}/files/absent")[0] == 404
    assert curl(f"{route}/cancel", method="POST")[1]["state"] == "done"

    listed = {each["name"]: each["commit"] for each in curl("/v1/projects")[1]["projects"]}
    assert listed[NAME] == job["saved"]["commit"]
    assert curl(f"/v1/uploads/{upload['id']}", method="DELETE")[0] == 204
    assert curl("/v1/me")[1]["upload_mb"] == 100
    status, problem = curl("/v1/jobs", {"script": "true", "project": "X"})
    assert (status, problem["field"]) == (422, "project")


def guestyard(*arguments, script=None, status=0):
    command = [Path(sys.executable).with_name("guestyard"), *arguments]
    done = subprocess.run(command, input=script, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout


def at_the_command_line():
    run = ["run", "--url", os.environ["GUESTYARD_URL"], "--script", "-"]
    options = ["--project", NAME, "--file", "one.txt", "--out", "result", "--json"]
    job = json.loads(guestyard(*run, *options, script="cat note one.txt > both"))
    assert Path("result/both").read_text() == "hello2\n"
    assert os.access("result/bin/run", os.X_OK)
    assert "bin/run" in guestyard("files", job["id"])
    guestyard("files", job["id"], "both", "--out", "picked")
    assert os.listdir("picked") == ["both"]
    assert json.loads(guestyard("show", job["id"], "--json"))["state"] == "done"
    assert "sorry" in guestyard(*run, script="echo sorry; exit 3", status=1)


SALES.write_text("a,b\n1,2\n")
with Client() as client:
    with_the_client(client)
over_http()
at_the_command_line()
assert curl(f"/v1/projects/{NAME}", method="DELETE")[0] == 204
