"""The tags and special tokens that models put around a tool call.

Every family spells them differently, so they are matched by their shape. All repeats are bounded, which
keeps a search linear.
"""

# DeepSeek's tokens really have full-width bars.
# ruff: noqa: RUF001, RUF003

import re

# As in <seed:tool_call>, <ifm|arg_key> and <｜DSML｜invoke>.
NAMESPACE = r"(?:\w{1,20}[:|]|[|｜]{1,2}DSML[|｜]{1,2} ?)?"
# MiniMax M3 puts this token before each of its tags.
MINIMAX = re.escape("]<]minimax[>[")
NAME = r"[\w-]{1,64}(?:\.[\w-]{1,64}){0,3}"

_IN_TAG = r"[\w:|｜▁ ]"
_CALL_WORDS = (
    r"(?:tool|function)s?[_▁]?(?:call|request|use|prefix)|invoke_tool|python_(?:tag|start)"
    r"|start_action|action_start|[|｜] calls"
)
_CALL_TAG = rf"</?(?={_IN_TAG}{{1,60}}>){_IN_TAG}{{0,30}}?(?i:{_CALL_WORDS}){_IN_TAG}{{0,60}}>"
# Says that a call follows, or that one has ended.
SIGN = re.compile(
    rf"{_CALL_TAG}|\[TOOL_(?:CALLS|REQUEST)\]|<\|open\|>tools<\|sep\|>|function call<\|role_sep\|>"
    r"|\bfunctools(?=\[\s?\{)|\bto=(?=functions\.)"
)
CALL_END = re.compile(rf"</{NAMESPACE}(?:function|invoke|tool_call)>|<\|close\|>call<\|sep\|>")
# What may stand around calls, and between a call's name and its arguments.
FILLER = re.compile(
    rf"{SIGN.pattern}|{CALL_END.pattern}|{MINIMAX}|<\|(?:open|close)\|>(?:tools|response|json[^<]{{0,20}})<\|sep\|>"
    rf"|(?!<\|open\|>)</?(?={_IN_TAG}{{0,30}}[|｜]){_IN_TAG}{{1,60}}>|<tool_sep>|</s>|</?tools>"
    r"|\[CALL_ID\]\w{0,64}|\[ARGS\]|\[END_TOOL_REQUEST\]|```(?:json|xml|tool_call|tool_code)?"
    r"|(?:(?<=>)(?:assistant|commentary|analysis|function)|(?<=[> ])(?:json|code))(?=[\s<{])|\s{1,99}"
)
