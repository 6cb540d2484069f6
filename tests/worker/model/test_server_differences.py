"""Where real servers differ: what they must be sent, how they tell their size, and how they count."""

import httpx
import pytest

from guestyard.settings import ModelSettings
from guestyard_worker.agent.diagnosis import diagnose_model
from guestyard_worker.model.client import ContextOverflowError, ModelClient, ModelError
from guestyard_worker.model.endpoint import Endpoint
from guestyard_worker.model.served import ServedContext
from guestyard_worker.model.turns import ASSISTANT_FILLER
from tests.rig.model_server import Raw, delta, say, shell, sse
from tests.worker.model.rig import TOOLS, error

NO_MAX_TOKENS = error(400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens'.")
NO_STREAM_OPTIONS = Raw(b'{"message": {"detail": [{"loc": ["body", "stream_options"]}]}}', 422)
LLAMA_CPP = {"default_generation_settings": {"n_ctx": 8192}, "total_slots": 4}


async def test_extra_fields_and_headers_go_with_each_request(ask, model):
    extra = {"provider": {"order": ["a"]}, "stream_options": None, "parallel_tool_calls": False}
    headers = {"X-Team": "blue", "AUTHORIZATION": "Token mine"}
    await ask(say("a"), tools=TOOLS, extra_body=extra, headers=headers, api_key="unused")
    await ask(say("a"), extra_body=extra)

    first, without_tools = model.requests
    assert [first.get(name, "absent") for name in extra] == [{"order": ["a"]}, "absent", False]
    assert ("provider" in without_tools, "parallel_tool_calls" in without_tools) == (True, False)
    assert (model.headers[0]["X-Team"], model.headers[0].get_all("Authorization")) == ("blue", ["Token mine"])


async def test_a_header_that_the_server_repeats_is_hidden(ask):
    with pytest.raises(ModelError) as caught:
        await ask(error(401, "Bad: Token t0p-secret, or t0p-secret."), headers={"X-Key": "Token t0p-secret"})
    assert str(caught.value).endswith("Bad: [key], or [key].")


async def test_a_field_that_the_server_refuses_is_replaced_from_then_on(model):
    def strict(request):
        if "max_tokens" in request:
            return NO_MAX_TOKENS
        return NO_STREAM_OPTIONS if "stream_options" in request else say("Fine.")

    async def ignore(_status):
        pass

    messages = [{"role": "system", "content": ""}, {"role": "user", "content": model.script(strict)}]
    async with httpx.AsyncClient(verify=False) as http:
        client = ModelClient(ModelSettings(base_url=model.url, name="m", max_tokens=50), http)
        assert [(await client.complete(messages, [], ignore)).text for _ in range(2)] == ["Fine."] * 2
    assert [request.get("max_completion_tokens") for request in model.requests] == [None, 50, 50, 50]


async def test_a_refusal_that_no_replacement_cures_ends_the_request(ask, model):
    with pytest.raises(ModelError, match="max_completion_tokens"):
        await ask(NO_MAX_TOKENS, NO_MAX_TOKENS, max_tokens=50)
    assert len(model.requests) == 2


async def test_a_refusal_of_tools_with_reasoning_names_the_setting(ask):
    with pytest.raises(ModelError, match=r'extra_body = \{ reasoning_effort = "none" \}'):
        await ask(error(400, "To use function tools, use /v1/responses or set reasoning_effort to 'none'."))


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_the_query_of_the_url_stays_at_its_end(ending):
    settings = ModelSettings(base_url=f"https://host/deployments/d{ending}?api-version=1", name="m")
    url = Endpoint(settings).url("/chat/completions")
    assert url == "https://host/deployments/d/chat/completions?api-version=1"


@pytest.mark.parametrize(
    ("words", "size"),
    [
        ("Trying to keep the first 9000 tokens. It is loaded with context length of only 8192 tokens", 8192),
        (
            "The number of tokens to keep is greater than the context length (n_keep: 9000>= n_ctx: 8192)",
            8192,
        ),
        ("Cannot truncate prompt with n_keep (9000) >= n_ctx (8192)", 8192),
        ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", 8192),
        ("This model's maximum prompt length is 8192 but the request contains 9000 tokens.", 8192),
        ("the prompt is longer than the context length currently available to the model", None),
        ("prompt too long; exceeded max context length by 808 tokens", None),
        ("Input is too long for requested model.", None),
    ],
)
async def test_each_servers_words_for_an_overflow_are_understood(ask, words, size):
    with pytest.raises(ContextOverflowError) as caught:
        await ask(error(400, words))
    assert caught.value.context_tokens == size


async def test_thinking_that_is_only_in_the_total_counts_as_output(ask):
    usage = {"prompt_tokens": 700, "completion_tokens": 20, "total_tokens": 5720}
    reply = await ask(sse(delta("stop", content="Hi."), {"usage": usage}), completion_price=12)
    assert (reply.usage.completion_tokens, reply.usage.cost) == (5020, pytest.approx(0.06024))


async def test_a_stream_that_ends_with_no_reason_is_asked_again_with_a_hint(ask, model):
    await ask(sse(delta(reasoning="I will write it."), delta()), say("Fine."))
    assert "could not be parsed" in model.requests[1]["messages"][-1]["content"]


async def test_a_copy_of_our_filler_is_no_answer(ask):
    assert not (await ask(say(ASSISTANT_FILLER))).is_answer


@pytest.mark.parametrize(
    ("pages", "size"),
    [
        ({"/api/v0/models": {"data": [{"id": "m", "loaded_context_length": 8192}]}}, 8192),
        ({"/api/v0/models": {"data": [{"id": "m", "max_context_length": 131072}]}}, None),
        ({"/v1/models": {"data": [{"id": "b", "context_length": 1}, {"id": "m", "context_length": 8}]}}, 8),
        ({"/v1/models": [{"id": "m", "context_length": 8192}]}, 8192),
        ({"/v1/models": {"data": [{"id": "m", "context_window": 8192}]}}, 8192),
        ({"/v1/models": {"data": [{"id": "m", "max_context_length": 8192}]}}, 8192),
        ({"/props": {"default_generation_settings": {"n_ctx": 0}}}, None),
        ({"/props": ["no"], "/api/ps": {"models": 3}, "/v1/models": {"data": ["m"]}}, None),
    ],
    ids=["lm-studio", "not-loaded", "openrouter", "together", "groq", "mistral", "router", "nonsense"],
)
async def test_the_size_is_read_where_the_server_tells_it(model, pages, size):
    model.pages = pages
    async with httpx.AsyncClient(verify=False) as http:
        assert await ServedContext(ModelSettings(base_url=model.url, name="m"), http).before_request() == size


async def test_doctor_says_that_slots_may_share_the_context(model):
    model.script(shell("uname -a"), task="Run the shell command: uname -a")
    model.pages["/props"] = LLAMA_CPP
    found = [
        (await diagnose_model(ModelSettings(base_url=model.url, name="m", max_concurrent=most)))[1]
        for most in (None, 1)
    ]
    assert [("max_concurrent" in each.detail, each.fix) for each in found] == [(True, None), (False, None)]
    assert "gives 8192 tokens" in found[1].detail
