"""The Lua files: their headers, how a script is built from them, and how an error names its place."""

import re
import shutil

import pytest
from redis.exceptions import ResponseError
from structlog.testing import capture_logs

from guestyard.store import scripts

FILES = [
    scripts.read(str(path.relative_to(scripts.FOLDER))) for path in sorted(scripts.FOLDER.rglob("*.lua"))
]
SCRIPTS = [file for file in FILES if not file.name.startswith("lib/")]
every_file = pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
every_script = pytest.mark.parametrize("file", SCRIPTS, ids=lambda file: file.name)


def code(file):
    return re.sub(r"^ *--.*", "", file.text, flags=re.MULTILINE)


def names(file, label):
    """Each line of the field starts with names. Two spaces part them from what they mean."""
    lists = " ".join(line.partition("  ")[0] for line in file.field(label))
    return set(re.findall(r"\w+", lists)) - {"none"}


@every_script
def test_a_script_opens_with_its_purpose_arguments_keys_reply_and_includes(file):
    assert re.match(r"-- [A-Z][a-z]*[ ,]", file.text)
    assert all(map(file.field, ("Arguments", "Reply", "Includes")))
    keys = " ".join(file.field("Reads") + file.field("Writes"))
    assert keys
    assert set(re.findall(r"\bkey\('([\w-]+)'", code(file))) <= set(re.findall(r"[\w-]+", keys))


@every_file
def test_a_header_names_the_arguments_that_are_read_and_the_refusals_that_are_given(file):
    assert names(file, "Arguments") == set(re.findall(r"\bargs\.(\w+)", code(file)))
    assert names(file, "Refusals") == set(re.findall(r"\brefuse\('(\w+)'", code(file)))


@pytest.fixture
def add(tmp_path, monkeypatch):
    """Adds a file to a copy of the Lua folder."""
    monkeypatch.setattr(scripts, "FOLDER", shutil.copytree(scripts.FOLDER, tmp_path / "lua"))
    scripts.load.cache_clear()
    yield lambda name, *lines: (scripts.FOLDER / name).write_text("\n".join(lines))
    scripts.load.cache_clear()


async def test_a_library_is_included_once_and_after_those_that_it_includes(driver, add):
    add("lib/first.lua", "local order = {'first'}")
    add("lib/left.lua", "-- Includes: first", "", "table.insert(order, 'left')")
    add("lib/right.lua", "-- Includes: first", "", "table.insert(order, 'right')")
    add("probe.lua", "-- Includes: left,", "--           right", "", "return {order = order}")
    await driver.configure()

    assert await driver.store.backend.run("probe") == {"order": ["first", "left", "right"]}
    assert "order" not in re.findall(r"local (\w+)", scripts.load("get").source)


async def test_a_script_has_only_the_functions_that_it_uses_and_a_seldom_one_holds_its_own(driver, add):
    def function(name, value):
        return f"local function {name}()\n  return {value}\nend"

    values = {"unused": "0", "shared": "'a'", "own": "shared() .. 'b'", "rare": "own() .. 'c'"}
    add("lib/some.lua", "-- Seldom: rare", "", *(function(*each) for each in values.items()))
    add("probe.lua", "-- Includes: some", "", "return {both = shared() .. rare()}")
    await driver.configure()

    assert await driver.store.backend.run("probe") == {"both": "aabc"}
    defined = re.findall(r"local function (\w+)", scripts.load("probe").source)
    assert [name for name in defined if name in values] == ["shared", "rare", "own"]


def test_libraries_that_include_each_other_are_named(add):
    add("lib/left.lua", "-- Includes: right")
    add("lib/right.lua", "-- Includes: left")
    add("probe.lua", "-- Includes: left")

    with pytest.raises(ValueError, match=r"lib/left\.lua -> lib/right\.lua -> lib/left\.lua"):
        scripts.load("probe")


@pytest.mark.parametrize("place", ["probe.lua:4", "lib/helper.lua:3"])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("local sum = args.absent + 1", "attempt to perform arithmetic"),
        ("local text = string.rep(nil)", "bad argument"),
        ("local value = cjson.decode('{')", "Expect"),
        ("call('RPUSH', key('meta'), 1)", "^WRONGTYPE"),
        ("return call('RPUSH', key('meta'), 1)", "^WRONGTYPE"),
        ("call('GET', {})", "must be strings or integers"),
        ("local value = = 1", "unexpected symbol"),
    ],
)
async def test_an_error_names_its_file_and_line(driver, add, place, line, cause):
    in_script, in_library = (line, "") if place.startswith("probe") else ("help()", line)
    add("lib/helper.lua", "-- Includes: base", "local function help()", in_library, "end")
    add("probe.lua", "-- Includes: base, helper", "", "-- A comment counts as a line.", in_script)
    await driver.configure()

    with capture_logs() as logs, pytest.raises(ResponseError, match=cause) as raised:
        await driver.store.backend.run("probe")

    assert re.findall(r"[\w/]+\.lua:\d+", str(raised.value))[0] == place
    (logged,) = (entry for entry in logs if entry["event"] == "redis_script_failed")
    assert (logged["call"], logged["error"]) == ("probe", str(raised.value))


async def test_a_bracket_that_is_left_open_is_named_too(driver, add):
    add("probe.lua", "local list = {", "  1", "return list")
    await driver.configure()

    with pytest.raises(ResponseError, match=r"probe\.lua:3: .*to close '{' at probe\.lua:1\)"):
        await driver.store.backend.run("probe")
