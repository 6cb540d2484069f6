import base64
import json
import logging
from urllib.parse import quote

import pytest

from guestyard.settings import ModelSettings
from guestyard_worker.agent.diagnosis import diagnose_model
from guestyard_worker.model.client import ModelError
from guestyard_worker.model.endpoint import Endpoint
from tests.rig.model_server import Raw, shell, sse

PASSWORD = 'pä/ss"w@rd'
BASIC = base64.b64encode(f"me:{PASSWORD}".encode()).decode()


def with_login(url):
    return url.replace("://", f"://me:{quote(PASSWORD, safe='')}@")


@pytest.mark.parametrize(
    "echo",
    [BASIC, PASSWORD, quote(PASSWORD, safe=""), json.dumps(PASSWORD)[1:-1].replace("/", "\\/"), "me"],
    ids=["header", "plain", "in-a-url", "in-json", "user"],
)
@pytest.mark.parametrize(
    "failure",
    [
        lambda text: Raw(text.encode(), 401),
        lambda text: sse({"error": {"code": 403, "message": text}}),
        lambda text: Raw(f"data: {text}\n\n".encode()),
    ],
    ids=["refusal", "error-in-stream", "no-reply"],
)
async def test_a_login_that_the_server_repeats_is_hidden(ask, model, failure, echo):
    with pytest.raises(ModelError) as caught:
        await ask(failure(f"Some message: {echo}."), base_url=with_login(model.url), retry_seconds=0)

    assert str(caught.value).endswith(": Some message: [login].")
    assert model.headers[0]["Authorization"] == f"Basic {BASIC}"


async def test_the_http_library_is_never_given_the_login_to_log(model, caplog):
    caplog.set_level(logging.INFO, "httpx")
    model.script(shell("uname -a"), task="Run the shell command: uname -a")
    await diagnose_model(ModelSettings(base_url=with_login(model.url), name="m"))

    assert f"{model.url}/chat/completions" in caplog.text
    assert "@" not in caplog.text


def test_a_key_is_hidden_wherever_the_settings_hold_it():
    settings = ModelSettings(
        base_url="http://token@model/v1?key=in-the-query", name="m", api_key="sk-a/b-secret"
    )
    endpoint = Endpoint(settings)

    assert endpoint.quote(r"token ?key=in-the-query sk-a\/b-secret") == "[login] ?key=[key] [key]"
    assert endpoint.address == "http://model/v1"
