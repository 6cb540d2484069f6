"""Decides what to leave out when a conversation outgrows the context: old images first, then old steps."""

from collections.abc import Callable

from guestyard.types.text import one_line
from guestyard.types.transcript import Call, Compaction, Prompt, Reply, Result, Transcript
from guestyard_worker.agent.messages import Part
from guestyard_worker.agent.tokens import clip_tokens
from guestyard_worker.model.tokens import count_tokens
from guestyard_worker.steps.reports import headline, result_text

# Each compaction voids the server's cache, so it should buy this many steps. A few may come sooner.
STEPS_BETWEEN, EARLY_COMPACTIONS = 14, 2
MIN_RESULT_TOKENS = 40

Render = Callable[[Compaction], list[Part]]


def size(parts: list[Part]) -> int:
    return sum(part.tokens for part in parts)


def compact(
    transcript: Transcript, now: Compaction, render: Render, room: int, result_tokens: int
) -> Compaction:
    """The view that leaves most of `room` free. If even the smallest one is too large, that one."""
    parts = render(now)
    newest_image = max((part.position for part in parts if part.images), default=now.images_from)
    history_from = _history_from(transcript, parts, room // 2)
    view = now.model_copy(update={"images_from": newest_image, "history_from": history_from})

    def cut_at(position: int, **more: int) -> Compaction:
        digest = _digest(transcript, position, room // 12)
        return view.model_copy(update={"steps_from": position, "digest": digest, **more})

    smallest = cut_at(_end_of_steps(transcript), images_from=len(transcript.entries))
    fixed = size(render(smallest))
    free = room - fixed
    if size(render(view)) <= fixed + free // 2:
        return view
    starts = (
        [part.position for part in parts if isinstance(transcript.entries[part.position], Reply)]
        if free > 0
        else []
    )
    starts = [position for position in starts if position >= now.steps_from]
    if not starts:
        return smallest
    view.result_tokens = _result_tokens(transcript, parts, free, result_tokens)
    parts = render(view)
    fitting = (start for start in starts if size([p for p in parts if p.position >= start]) <= free // 5)
    view = cut_at(next(fitting, starts[-1]))
    while size(render(view)) > room and view.result_tokens > MIN_RESULT_TOKENS:
        view.result_tokens //= 2
    return view if size(render(view)) <= room else smallest


def without_steps_through(transcript: Transcript, now: Compaction, position: int, room: int) -> Compaction:
    """For a model that takes over. Room is not short, so it gets a longer digest, and the last results."""
    entries = transcript.entries
    later = (each for each in range(position + 1, len(entries)) if isinstance(entries[each], Reply))
    end = next(later, None) or _end_of_steps(transcript)
    results = [each for each in entries[position:end] if isinstance(each, Result)]
    limit = min(now.result_tokens, room // 6 // max(len(results), 1))
    shown = [clip_tokens(result_text(each), limit) for each in results]
    digest = "\n".join([_digest(transcript, end, room // 6), "[The last step's calls gave:]", *shown])
    return now.model_copy(update={"steps_from": end, "digest": digest})


def _history_from(transcript: Transcript, parts: list[Part], limit: int) -> int:
    """The history was cut to fit the job's own model. A fallback, or the real server, may be smaller."""
    history = {
        position
        for position, entry in enumerate(transcript.entries)
        if isinstance(entry, Prompt) and entry.topic == "history"
    }
    earlier = [part for part in parts if part.position in history]
    excess = size(earlier) - limit
    for part in earlier:
        if excess <= 0 and part.message["role"] == "user":
            return part.position
        excess -= part.tokens
    return max(history, default=-1) + 1


def _result_tokens(transcript: Transcript, parts: list[Part], free: int, usual: int) -> int:
    """Where long results force one compaction after another, the model gets less of each for a while."""
    earned = len(transcript.replies()) // STEPS_BETWEEN + EARLY_COMPACTIONS
    if len(transcript.every(Compaction)) < earned:
        return usual
    replies = [part.tokens for part in parts if part.message["role"] == "assistant"]
    results = max(sum(part.message["role"] == "tool" for part in parts) / len(replies), 1)
    each_step = free * 4 // 5 // (STEPS_BETWEEN + 2) - sum(replies) // len(replies)
    # Less what a result's message and its note of the cut take.
    return min(max(int(each_step / results) - 40, MIN_RESULT_TOKENS), usual)


def _end_of_steps(transcript: Transcript) -> int:
    """Where the prompts that follow the last step begin."""
    entries, end = transcript.entries, len(transcript.entries)
    for position in reversed(range(end)):
        if isinstance(entries[position], Reply | Result):
            break
        end = position if isinstance(entries[position], Prompt) else end
    return end


def _digest(transcript: Transcript, before: int, limit: int) -> str:
    """Made from the record, because a small model's summary would be slow and could invent things."""
    dropped = Transcript(entries=transcript.entries[:before])
    if not dropped.replies():
        return ""
    said = next((reply.text for reply in reversed(dropped.replies()) if reply.text), "")
    note = [f"Your last note: {clip_tokens(said, limit // 3)}"] if said else []
    lines: list[str] = []
    limit -= count_tokens("".join(note))
    for call, result in reversed(dropped.finished_calls()):
        line = _line(call, result)
        limit -= count_tokens(line) + 2
        if limit < 0:
            break
        lines.append(line)
    head = f"[Your first {len(dropped.replies())} steps are left out here. Their files are still there.]"
    return "\n".join([head, *reversed(lines), *note])


def _line(call: Call, result: Result) -> str:
    end = " ".join(result.output[-60:].split())
    return f"{one_line(headline(call.name, call.arguments), 100)} -> {result.status}: {end}"
