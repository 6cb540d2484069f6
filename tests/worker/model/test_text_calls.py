# DeepSeek's tokens really have full-width bars.
# ruff: noqa: RUF001

import json

import pytest

from guestyard_worker.agent.asking import AskUser
from guestyard_worker.model.text_calls.finding import recover_calls
from guestyard_worker.tools.commands import Shell
from guestyard_worker.tools.files import ReadFile, WriteFile
from guestyard_worker.tools.screen import TakeScreenshot
from tests.rig.model_server import delta, repeat_result, say, shell, sse

TOOLS = [tool.definition() for tool in (Shell, ReadFile, WriteFile, AskUser, TakeScreenshot)]
MINIMAX = "]<]minimax[>["


def as_object(around, name_key="name", arguments_key="arguments"):
    return lambda name, given: around.replace("…", json.dumps({name_key: name, arguments_key: given}))


def as_json(around):
    return lambda name, given: around.replace("NAME", name).replace("…", json.dumps(given))


def as_pairs(around, pair, between="", spell=str):
    def write(name, given):
        pairs = (pair.replace("KEY", key).replace("…", spell(value)) for key, value in given.items())
        return around.replace("NAME", name).replace("…", between.join(pairs))

    return write


def between(quote):
    return lambda value: f"{quote}{value}{quote}" if isinstance(value, str) else str(value)


def invoke(block, space=""):
    kind = ' string="true"' if "DSML" in space else ""
    return as_pairs(
        f'<{block}>\n<{space}invoke name="NAME">\n…</{space}invoke>\n</{block}>',
        f'<{space}parameter name="KEY"{kind}>…</{space}parameter>\n',
    )


FORMS = {
    "hermes": as_object("<tool_call>\n…\n</tool_call>"),
    "bare-json": as_object("…"),
    "fenced-json": as_object("```json\n[…]\n```"),
    "llama-3": as_object("<|python_tag|>…<|eom_id|>", arguments_key="parameters"),
    "mistral-nemo": as_object("[TOOL_CALLS][…]"),
    "granite-3": as_object("<|tool_call|>[…]"),
    "nemotron-2": as_object("<TOOLCALL>[…]</TOOLCALL>"),
    "phi-4": as_object("functools[…]"),
    "command": as_object("<|START_ACTION|>[…]<|END_ACTION|>", "tool_name", "parameters"),
    "internlm": as_object("<|action_start|><|plugin|>\n…<|action_end|>"),
    "longcat": as_object("<longcat_tool_call>…</longcat_tool_call>"),
    "gigachat": as_object("<|message_sep|>\n\nfunction call<|role_sep|>\n…"),
    "inkling": as_object("<|message_model|><|content_invoke_tool_json|>…<|end_message|>", "name", "args"),
    "apertus": as_json('<|tools_prefix|>[{"NAME": …}]<|tools_suffix|>'),
    "mistral": as_json("[TOOL_CALLS]NAME[ARGS]…"),
    "mistral-with-id": as_json("[TOOL_CALLS]NAME[CALL_ID]a1b2c3d4e[ARGS]…"),
    "mistral-without-tokens": as_json("NAME…"),
    "llama-function": as_json("<function=NAME>…</function>"),
    "functionary": as_json(">>>NAME\n…"),
    "gpt-oss": as_json(
        "<|start|>assistant<|channel|>commentary to=functions.NAME <|constrain|>json<|message|>…<|call|>"
    ),
    "gpt-oss-recipient-first": as_json(
        "<|start|>assistant to=functions.NAME<|channel|>commentary json<|message|>…"
    ),
    "gpt-oss-without-tokens": as_json("to=functions.NAME json…"),
    "deepseek-3": as_json(
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>NAME\n```json\n…\n```"
        "<｜tool▁call▁end｜><｜tool▁calls▁end｜>"
    ),
    "deepseek-3.1": as_json(
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>NAME<｜tool▁sep｜>…<｜tool▁call▁end｜><｜tool▁calls▁end｜>"
    ),
    "kimi-2": as_json(
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.NAME:0<|tool_call_argument_begin|>…"
        "<|tool_call_end|><|tool_calls_section_end|>"
    ),
    "qwen-coder": as_pairs(
        "<tool_call>\n<function=NAME>\n…</function>\n</tool_call>", "<parameter=KEY>\n…\n</parameter>\n"
    ),
    "seed": as_pairs(
        "<seed:tool_call>\n<function=NAME>\n…</function>\n</seed:tool_call>",
        "<parameter=KEY>\n…\n</parameter>",
    ),
    "glm": as_pairs("<tool_call>NAME\n…</tool_call>", "<arg_key>KEY</arg_key>\n<arg_value>…</arg_value>\n"),
    "hunyuan": as_pairs(
        "<tool_calls><tool_call>NAME<tool_sep>…</tool_call></tool_calls>",
        "<arg_key>KEY</arg_key><arg_value>…</arg_value>",
    ),
    "k2-horizon": as_pairs(
        "<ifm|tool_calls><ifm|tool_call>NAME…</ifm|tool_call></ifm|tool_calls>",
        "<ifm|arg_key>KEY</ifm|arg_key><ifm|arg_value>…</ifm|arg_value>",
    ),
    "minimax-2": invoke("minimax:tool_call"),
    "minimax-3": as_pairs(
        f'{MINIMAX}<tool_call>\n{MINIMAX}<invoke name="NAME">…{MINIMAX}</invoke>\n{MINIMAX}</tool_call>',
        f"{MINIMAX}<KEY>…{MINIMAX}</KEY>",
    ),
    "deepseek-3.2": invoke("｜DSML｜function_calls", "｜DSML｜"),
    "deepseek-4.1": invoke("｜DSML｜ calls", "｜DSML｜ "),
    "muse": invoke("atem:function_calls", "atem:"),
    "minicpm": as_pairs('<function name="NAME">…</function>', '<param name="KEY"><![CDATA[…]]></param>'),
    "kimi-3": as_pairs(
        '<|open|>tools<|sep|><|open|>call tool="NAME" index="1"<|sep|>…'
        "<|close|>call<|sep|><|close|>tools<|sep|>",
        '<|open|>argument key="KEY" type="string"<|sep|>…<|close|>argument<|sep|>',
    ),
    "gemma-4": as_pairs("<|tool_call>call:NAME{…}<tool_call|>", "KEY:…", ",", between('<|"|>')),
    "functiongemma": as_pairs(
        "<start_function_call>call:NAME{…}<end_function_call>", "KEY:…", ",", between("<escape>")
    ),
    "llama-4": as_pairs("[NAME(…)]", "KEY=…", ", ", repr),
    "lfm": as_pairs("<|tool_call_start|>[NAME(…)]<|tool_call_end|>", "KEY=…", ", ", repr),
    "olmo": as_pairs("<function_calls>NAME(…)</function_calls>", "KEY=…", ", ", repr),
}
each_form = pytest.mark.parametrize("write", FORMS.values(), ids=FORMS)
AWKWARD = [
    "",
    "\n  indented 'é' \"🌍\" \\n `code` {a:1}) ]\n\n",
    "<job><parameter>x</parameter><b/></job>",
    "<api><function>f</function></invoke><b/></api>",
    "a</parameter>\n</function>\n</tool_call>\nb",
    "a</arg_value></tool_call>b</param></function>c",
    "ends with </parameter>",
    FORMS["qwen-coder"]("shell", {"command": "rm -r ."}) + "\nis an example.",
    FORMS["glm"]("shell", {"command": "rm -r ."}) + FORMS["minimax-2"]("shell", {"command": "rm -r ."}),
]


def recovered(text):
    before, calls = recover_calls(text.strip(), TOOLS)
    return before, [(call.name, call.arguments) for call in calls]


@each_form
def test_calls_are_read_in_every_form_with_the_text_before_them(write):
    wanted = [
        ("shell", {"command": "12", "timeout_seconds": 5}),
        ("screenshot", {}),
        ("read_file", {"path": "a"}),
    ]
    written = [write(*call) for call in wanted]

    assert [recovered(text) for text in written] == [("", [call]) for call in wanted]
    assert recovered("\n".join(["Looking.", *written])) == ("Looking.", wanted)


@each_form
def test_a_value_arrives_whole_whatever_tags_it_holds(write):
    for content in AWKWARD:
        for given in ({"path": "a", "content": content}, {"content": content, "path": "a"}):
            assert recovered(write("write_file", given)) == ("", [("write_file", given)])


@each_form
def test_a_call_that_stops_anywhere_is_no_report_and_never_runs_with_part_of_a_value(write):
    given = {"path": "a.xml", "content": "<a><parameter>x</parameter><arg_value>y</arg_value></a>"}
    text = write("write_file", given)
    for end in range(text.index("a.xml"), len(text)):
        assert recovered(f"Writing.\n{text[:end]}") in [
            ("", []),
            *(("Writing.", [("write_file", arguments)]) for arguments in (None, {"path": "a.xml"}, given)),
        ]


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "shell", "arguments": {"command": "ls"}}',
        '<tool_call> {"name": "shell", "command": "ls"}',
        '[TOOL_CALLS][{"name": "shell", "arguments": {"command": "ls"}}',
        '[TOOL_CALLS]shell{"command": "ls"} Running it.',
        "<tool_call>\n<function=shell>\n<parameter=command>\nls\n</parameter>",
        "<tool_call>shell<arg_key>command</arg_key><arg_value>ls</arg_value>",
        '<|tool_call>call:shell{command:<|"|>ls<|"|>}',
        '{"tool_calls": [{"function": {"name": "shell", "arguments": {"command": "ls"}}}]}',
        '```python\nshell(command="ls")\n```',
        '{"name": "shell", "arguments": {"command": "ls"}}}',
        '{"name": "shell", "arguments": {"command": "ls"}}\nThis lists the files.',
        '`[TOOL_CALLS]shell[ARGS]{"command": "ls"}`',
        "{'name': 'shell', 'arguments': {'command': 'ls'}}\n\nThe folder is empty.",
        "<tools>{'type': 'function', 'function': {'name': 'shell', 'arguments': {'command': 'ls'}}}</tools>",
    ],
)
def test_an_unclosed_or_oddly_wrapped_call_runs_if_it_is_whole(text):
    assert recovered(text) == ("", [("shell", {"command": "ls"})])


@pytest.mark.parametrize(
    "text",
    [
        "<tool_call>",
        "[TOOL_CALLS]",
        "[TOOL_CALLS]she",
        "[TOOL_CALLS]shell",
        '<tool_call>{"nam',
        '"ls"}}\n</tool_call>',
        "<tool_call>\nrun ls for me\n</tool_call>",
        '[TOOL_CALLS]fly[ARGS]{"to": "moon"}',
        '[TOOL_CALLS]shell[ARGS]{"command": "echo "} > a"}',
        "call:shell{command:ls -l}",
        "[shell(command=__import__('os').getcwd())]",
        "<|tool_call_start|>[shell('ls')]",
        "<function=shell><parameter=command>a<parameter=timeout_seconds>5</parameter></function>",
        "<function=shell><parameter=command>a</parameter><parameter=command>b</parameter></function>",
        "<function=shell><parameter=command>a</parameter></function> <parameter=b>c</parameter></parameter>",
        "<new_tool_call><name>shell</name></new_tool_call>",
    ],
)
def test_a_call_that_cannot_be_read_neither_runs_nor_leaves_a_report(text):
    assert recovered(f"Next step.\n{text}") in [("", []), ("Next step.", [("shell", None)])]


@each_form
def test_a_call_that_a_report_quotes_as_code_stays_text(write):
    call = write("shell", {"command": "ls"}).replace("`", "")
    for report in (f"The log has `{' '.join(call.split())}`.", f"The log has:\n```text\n{call}\n```"):
        assert recovered(report) == (report, [])


@pytest.mark.parametrize(
    "report",
    [
        "The parser now handles <tool_call> tags, [TOOL_CALLS] and <function=shell> too.",
        "<tool_call> tags are handled now.",
        "Both <tool_call> and </tool_call> are handled.",
        "It handles <tool_call> shell calls.",
        "Changes:\nread_file(path=p) now returns bytes.",
        'I ran shell(command="ls")',
        'Use it so:\n```python\nread_file(path="a")\n```',
        'The result:\n{"name": "shell", "version": 2}',
        '{"name": "widget", "parameters": {"size": 2}}',
        '{"shell": {"path": "/bin/sh"}}',
        "The XML has <function>f</function> and <parameter>x</parameter>",
    ],
)
def test_a_report_that_mentions_calls_stays_whole(report):
    assert recovered(report) == (report, [])


def test_a_list_may_be_written_as_elements():
    items = "".join(f"{MINIMAX}<item>{colour}{MINIMAX}</item>" for colour in ("red", "blue"))
    _, ((_, arguments),) = recovered(FORMS["minimax-3"]("ask_user", {"question": "Which?", "options": items}))
    assert arguments == {"question": "Which?", "options": ["red", "blue"]}


@pytest.mark.parametrize(
    ("content", "answer"),
    [
        ("<think>plan</think>3 fail. It splits on `</think>` now.", "3 fail. It splits on `</think>` now."),
        ("plan\n</think>\n\nIt splits on </think> now.", "It splits on </think> now."),
        ("<think>Is `</think>` handled?</think>Yes.", "Yes."),
        ("<mm:think>plan</mm:think>Yes.", "Yes."),
        ("[THINK]plan[/THINK]Yes.", "Yes."),
        ("</think>Yes.", "Yes."),
        ("3 fail. It splits on `</think>` now.", None),
        ("3 fail. It splits on </think> now.", None),
        ('3 fail. It splits on "</think>".', None),
        ("3 fail. It drops <think>all this</think> now.", None),
        ("3 fail:\n```\nplan\n</think>\n```", None),
    ],
)
async def test_only_the_tag_that_ends_the_reasoning_cuts_the_text(ask, content, answer):
    assert (await ask(say(content), tools=TOOLS)).text == (answer or content)


async def test_the_text_has_no_reasoning_when_that_came_in_its_own_field(ask):
    report = "3 fail. The last line is:\n</think>\nThat is all."
    assert (await ask(sse(delta(reasoning="plan"), delta("stop", content=report)))).text == report


async def test_a_closing_think_tag_in_a_written_call_is_part_of_its_value(ask):
    given = {"path": "a", "content": "plan\n</think>\nanswer"}
    for form in ("mistral", "qwen-coder"):
        written = FORMS[form]("write_file", given)
        draft = FORMS[form]("shell", {"command": "ls"})
        for text in (written, f"Perhaps\n{draft}\nNo.\n</think>\n{written}"):
            assert [call.arguments for call in (await ask(say(text), tools=TOOLS)).calls] == [given]


async def test_a_job_runs_a_written_call_and_asks_again_for_a_broken_one(yard, model):
    written = FORMS["mistral"]("write_file", {"path": "a", "content": "made"})
    steps = [say("Now.\n[TOOL_CALLS]"), say(written[:-4]), say(written), shell("cat a"), repeat_result]
    job = await yard.run(model.script(*steps))

    assert (job.state, job.steps, job.report) == ("done", 5, "Saw: made")


@pytest.mark.parametrize(
    "text",
    [
        """{"name": "shell", "arguments": {"command": "cut -d" " -f2 a"}}""",
        """{'name': 'shell', 'arguments': {'command': 'cut -d' ' -f2 a'}}""",
        r"""{"name": "shell", "arguments": {"command": "sed s/\(a\)/\1b/ f"}}""",
        r"""{'name': 'shell', 'arguments': {'command': 'sed s/a/\1b/ f'}}""",
        "The last line was {'name': 'shell', 'arguments': {'command': 'rm -rf build'}}",
    ],
)
def test_a_dict_that_is_quoted_or_that_python_would_alter_does_not_run(text):
    assert [call for call in recovered(text)[1] if call[1] is not None] == []
