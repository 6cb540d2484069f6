"""A call's result in as many tokens as the model's context allows. It says how to get what is left out."""

from guestyard.types.transcript import KeptOutput, Page, Result
from guestyard_vmpool.runner.wire import SHORT_OUTPUT_BYTES
from guestyard_worker.agent.tokens import clip_tokens
from guestyard_worker.model.tokens import count_tokens
from guestyard_worker.steps.reports import result_text
from guestyard_worker.tools.pages import shortened

# However little room there is, a cut result has this much besides its notes.
_FEWEST_TOKENS = 20
_GAP_TOKENS = 12


def fitted_result(result: Result, tokens: int, *, vision: bool) -> str:
    if result.image and not vision:
        return f"{result.output} You cannot see images."
    if result.page and not result.output:
        return "[The file is empty.]"
    if result.status == "ok" and result.exit_code == 0 and not result.output:
        return "[The command ended with exit code 0, and printed nothing.]"
    text = result_text(result)
    # A short output is in no file, and a note on its cut would save nothing.
    if len(result.output.encode()) <= SHORT_OUTPUT_BYTES or _fits(text, tokens):
        return text if result.kept is None or not result.kept.is_cut else f"{text}\n{_where(result.kept)}"
    if result.page:
        return _fitted_page(result.output, result.page, tokens)
    if result.kept is None:
        return clip_tokens(text, tokens)
    note = _where(result.kept)
    return f"{clip_tokens(text, max(tokens - count_tokens(note) - _GAP_TOKENS, _FEWEST_TOKENS))}\n{note}"


def _fits(text: str, tokens: int) -> bool:
    return len(text) <= 4 * tokens and count_tokens(text) <= tokens


def _fitted_page(output: str, page: Page, tokens: int) -> str:
    """It loses its end, never its middle."""
    characters = min(4 * tokens, len(output))
    while True:
        text = shortened(output, page, characters)
        if (needed := count_tokens(text)) <= tokens or characters <= 4 * _FEWEST_TOKENS:
            return text
        characters = max(min(characters * tokens // needed, characters * 19 // 20), 4 * _FEWEST_TOKENS)


def _where(kept: KeptOutput) -> str:
    what = "The whole output is" if kept.is_whole else f"The first {kept.size} bytes of the output are"
    return f"[{what} in {kept.path}. Search or read that file.]"
