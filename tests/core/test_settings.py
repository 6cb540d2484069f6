import codecs

import pytest

from guestyard.settings.fields import NAMED_TABLES, SECRETS
from guestyard.settings.loading import load_settings
from guestyard.types.errors import SetupError

SAMPLE = """\
# Café
namespace = "shop"

[models.default]
base_url = "http://127.0.0.1:11434/v1/"
name = "qwen3"

[instances.local]
provider = "sandbox"
max_guests = 2

[instances.local.images.ubuntu]
warm = 1

[keys.chat]
secret = "0123456789abcdef"
gateway = true
"""


@pytest.fixture
def load(tmp_path):
    def load(text="", **environ):
        (tmp_path / "g.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(tmp_path / "g.toml", environ)

    return load


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + SAMPLE.encode(),
        SAMPLE.replace("\n", "\r\n").encode(),
        SAMPLE.replace("\n", "\r").encode(),
        SAMPLE.replace("\n", "\r\n").encode("utf-8-sig"),
        SAMPLE.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + SAMPLE.encode("utf-16-be"),
    ],
    ids=["bom", "crlf", "cr", "bom-crlf", "utf-16", "utf-16-be"],
)
def test_a_file_loads_however_it_was_saved(load, saved):
    assert load(saved) == load(SAMPLE)
    assert load(saved).instances["local"].images["ubuntu"].warm == 1


@pytest.mark.parametrize(
    ("saved", "line"),
    [
        (f"\n\n{SAMPLE}".encode("cp1252"), 3),
        (f"\n\n{SAMPLE}".replace("\n", "\r").encode("mac-roman"), 3),
        (b'\xef\xbb\xbf#\r\n\r\nnamespace = "caf\xe9"', 3),
        # One byte of this letter is that of a line end.
        ("# \u010a\n\ud800\n".encode("utf-16", "surrogatepass"), 2),
        ("namespace = 'shop'".encode("utf-16-le"), 1),
        (SAMPLE.encode("utf-32"), 1),
    ],
    ids=["windows-1252", "mac-roman", "mixed", "broken-utf-16", "unmarked-utf-16", "utf-32"],
)
def test_a_file_in_another_encoding_is_refused_with_its_line(load, saved, line):
    with pytest.raises(SetupError, match=rf"g\.toml, line {line}: .* Save the file as UTF-8"):
        load(saved)


def test_the_environment_wins_at_any_depth(load):
    settings = load(
        SAMPLE,
        GUESTYARD_API__PORT="9",
        GUESTYARD_INSTANCES__LOCAL__IMAGES__UBUNTU__WARM="2",
        GUESTYARD_KEYS__NEW__SECRET="1234567890123456",
        GUESTYARD_KEYS__NEW__SCOPES="jobs:run, admin",
        GUESTYARD_KEYS__CHAT__SCOPES='["admin"]',
    )
    assert (settings.api.port, settings.instances["local"].images["ubuntu"].warm) == (9, 2)
    assert settings.keys["new"].secret[0].get_secret_value() == "1234567890123456"
    assert (settings.keys["new"].scopes, settings.keys["chat"].scopes) == (["jobs:run", "admin"], ["admin"])
    assert settings.keys["chat"].gateway


@pytest.mark.parametrize("name", [*SECRETS, "token_file", *NAMED_TABLES])
def test_an_entry_that_is_named_like_a_setting_keeps_what_the_file_says(load, name):
    text = f"""
        keys.{name} = {{secret_file = "absent", scopes = ["agents:write"], confirm = "required"}}
        models.{name} = {{base_url = "http://127.0.0.1/v1", name = "qwen3"}}
        instances.{name} = {{provider = "sandbox", images.{name}.warm = 1}}
    """
    variables = {
        f"GUESTYARD_KEYS__{name}__SECRET": '{"0123456789abcdef": 1}',
        f"GUESTYARD_MODELS__{name}": '{"vision": true}',
        f"GUESTYARD_INSTANCES__{name}__IMAGES__{name}__MAX_GUESTS": "2",
    }
    settings = load(text, **{variable.upper(): value for variable, value in variables.items()})

    key, model, image = settings.keys[name], settings.models[name], settings.instances[name].images[name]
    assert key.secret[0].get_secret_value() == '{"0123456789abcdef": 1}'
    assert (key.scopes, key.confirm) == (["agents:write"], "required")
    assert (model.name, model.vision, image.warm, image.max_guests) == ("qwen3", True, 1, 2)


def test_a_key_does_not_displace_another_whose_name_ends_in_file(load):
    settings = load('keys.token_file.secret = "0123456789abcdef"', GUESTYARD_KEYS__TOKEN__SECRET="x" * 16)
    assert set(settings.keys) == {"token", "token_file"}


def test_the_environment_can_change_the_default_instance(load):
    local = load(GUESTYARD_INSTANCES__LOCAL__MAX_GUESTS="8").instances["local"]
    assert (local.provider, local.max_guests, list(local.images)) == ("sandbox", 8, ["ubuntu"])


def test_the_variables_that_kubernetes_and_the_commands_use_are_no_settings(load):
    ignored = {
        "GUESTYARD_PORT": "tcp://x",
        "GUESTYARD_API_PORT": "tcp://x",
        "GUESTYARD_REDIS_PORT": "tcp://x",
    }
    assert load(**ignored, GUESTYARD_KEY="k", GUESTYARD_MODEL="m", GUESTYARD_URL="u") == load()


def test_secrets_come_from_files_and_paths_start_at_the_settings_file(load, tmp_path):
    (tmp_path / "key").write_bytes("from-a-file-0123456789\r\n".encode("utf-8-sig"))
    (tmp_path / "url").write_text("redis://:pw@127.0.0.1/1\n")
    settings = load(SAMPLE, GUESTYARD_KEYS__CHAT__SECRET_FILE="key", GUESTYARD_REDIS_URL_FILE="url")

    assert settings.keys["chat"].secret[0].get_secret_value() == "from-a-file-0123456789"
    assert settings.redis_url.get_secret_value() == "redis://:pw@127.0.0.1/1"
    assert settings.data_dir == tmp_path / "data"
    assert "from-a-file" not in repr(settings)
    assert ":pw@" not in repr(settings)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[worker]\nmax_job = 5", "worker.max_job: there is no such setting"),
        ("[worker]\nmax_jobs = 0", "worker.max_jobs"),
        ("[worker]\nmax_jobs = true", "worker.max_jobs"),
        ("[api]\nport = 70000", "api.port"),
        ('[api]\nmcp_origins = ["https://chat.example.org/"]', "api.mcp_origins.0: an origin is"),
        ("[limits]\njob_seconds = inf", "limits.job_seconds"),
        ('redis_url = "http://:hunter2@x"', "redis_url: must be a URL"),
        ('[models.default]\nname = "x"', "models.default.base_url: this setting is required"),
        ('[models.default]\nname = "x"\nbase_url = "localhost:11434"', "models.default.base_url"),
        ('[instances.a]\nprovider = "docker"', "instances.a: provider must be one of"),
        ('[instances.a]\nprovider = "sandbox"\nmax_guest = 1', "instances.a.max_guest:"),
        ('[instances.a]\nprovider = "sandbox"\nimages.w.os = "windows"', "instances.a.images.w.os"),
        ('[instances.a]\nprovider = "sandbox"\nmax_guests = 1\nimages.u.warm = 2', "more than max_guests"),
        ('[keys.a]\nsecret = "hunter2"', "keys.a.secret: must be at least 16"),
        ('[keys.a]\nsecret_file = "nowhere"', "secret_file: Cannot read"),
        ('[keys."a/b"]\nsecret = "0123456789abcdef"', "keys.a/b: a name is"),
        ('[keys.a]\nsecret = "0123456789abcdef"\nscopes = ["root"]', "keys.a.scopes.0: a scope is"),
        (
            'keys.a.secret = "hunter2-89abcdef"\nkeys.b.secret = "hunter2-89abcdef"',
            "a and b have the same secret",
        ),
        ("[api\n", "not valid TOML: .* line 1"),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_is_repeated(load, text, named):
    with pytest.raises(SetupError, match=named) as caught:
        load(text)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("variable", "named"), [("GUESTYARD_API__PROT", "api.prot"), ("GUESTYARD_REDIS_ULR", "redis_ulr")]
)
def test_a_mistyped_variable_is_named(load, variable, named):
    with pytest.raises(SetupError, match=named):
        load(**{variable: "1"})


def test_a_models_headers_are_secrets_that_may_come_from_files(load, tmp_path):
    (tmp_path / "key").write_text("from-a-file\n")
    text = SAMPLE.replace('"qwen3"', '"qwen3"\nheaders = { api-key_file = "key", X-Team = "blue-team" }')
    model = load(text).models["default"]

    values = {name: value.get_secret_value() for name, value in model.headers.items()}
    assert values == {"api-key": "from-a-file", "X-Team": "blue-team"}
    assert "blue-team" not in repr(model) + model.model_dump_json()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('headers = { "X-Key: hunter2" = "" }', "a header's name"),
        ('headers = { X-Key = "hunter2\\nHost: other" }', "printable ASCII"),
        ('headers = "X-Key: hunter2"', "headers"),
        ('headers = { Content-Length = "1" }', "Content-Length is set by Guestyard"),
        ("extra_body = { stream = false }", "stream is set by Guestyard"),
        ("extra_body = { max_completion_tokens = 9 }", "setting max_tokens"),
        ("extra_body = { since = 2020-01-01 }", "no date"),
    ],
)
def test_a_header_or_a_field_that_cannot_be_sent_is_refused(load, line, cause):
    with pytest.raises(SetupError, match=cause) as caught:
        load(SAMPLE.replace('"qwen3"', f'"qwen3"\n{line}'))
    assert "hunter2" not in str(caught.value)
