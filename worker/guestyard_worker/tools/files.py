"""The tools that read and change files."""

import asyncio
import io
import json
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AliasChoices, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from guestyard.types.transcript import Page
from guestyard_vmpool.guest import Guest
from guestyard_vmpool.link.transfer import TransferError
from guestyard_worker.tools.guest_tool import GuestCall, GuestTool, ToolResult
from guestyard_worker.tools.images import MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS, decode_image
from guestyard_worker.tools.pages import with_note
from guestyard_worker.tools.tool import Filled

# No model is shown more of one result, so a longer page would only fill the transcript.
MODEL_PAGE_BYTES = 20_000

# These two are not in the schemas, where they would cost every request time.
# The error for a file that is not UTF-8 names this one.
Encoding = SkipJsonSchema[Annotated[str, Field(max_length=40)] | None]
# For programs: read the file as UTF-8, or write just this text, whatever the file has.
Verbatim = SkipJsonSchema[bool]
Count = Annotated[int, Field(gt=-(2**31), lt=2**31)]


class ReadFile(GuestTool):
    name = "read_file"
    description = "Read a text file or an image. A long file comes in pages; offset is the first line."
    risk = "read"
    advanced = ("column",)

    path: Filled
    offset: Count = 1
    # Not in the schema: a small model fills in every argument, and would read just one line.
    # Models send 0 or -1 for no limit.
    limit: SkipJsonSchema[Count] = 0
    column: Count = 1
    encoding: Encoding = None
    verbatim: Verbatim = False

    async def perform(self, guest: Guest, call: GuestCall) -> ToolResult:
        run = await guest.read_file(
            self.path,
            offset=self.offset,
            limit=self.limit if self.limit > 0 else None,
            column=self.column,
            page_bytes=MODEL_PAGE_BYTES if call.is_for_model else None,
            encoding=self.encoding or None,
            verbatim=self.verbatim,
            key=call.key,
        )
        result = ToolResult.of(run)
        if result.status == "ok" and run.image:
            return await self._with_image(result, guest, run.image)
        if result.status == "ok" and run.page:
            page = Page(**run.page.model_dump())
            return replace(result, output=with_note(result.output, page), page=page)
        return result

    async def _with_image(self, result: ToolResult, guest: Guest, path: str) -> ToolResult:
        async def ignore(done: int, size: int) -> None:
            pass

        data = io.BytesIO()
        try:
            await guest.download(path, data, MAX_IMAGE_BYTES, ignore)
        except TransferError as error:
            return replace(result, status="failed", output=f"The image cannot be shown. {error}")
        if (image := await asyncio.to_thread(decode_image, data.getvalue())) is None:
            why = f"is a damaged image, or has over {MAX_IMAGE_PIXELS // 10**6} million pixels"
            return replace(result, status="failed", output=f"{self.path} {why}.")
        return replace(result, output=f"{self.path} is an image.", image=image)


class WriteFile(GuestTool):
    name = "write_file"
    description = "Create or replace a text file, or append to it."
    risk = "write"

    path: Filled
    content: str
    append: bool = False
    encoding: Encoding = None
    verbatim: Verbatim = False

    @model_validator(mode="before")
    @classmethod
    def _json_as_text(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Models often send the content of a JSON file as it is, not in a string."""
        content = given.get("content")
        # For any other file, a list of strings may as well be meant as its lines.
        path = str(given.get("path")).lower()
        may_be_lines = isinstance(content, list) and all(isinstance(each, str) for each in content)
        if not isinstance(content, dict | list | bool) or (may_be_lines and not path.endswith(".json")):
            return given
        is_json_lines = path.endswith((".jsonl", ".ndjson"))
        values = [content]
        if is_json_lines and isinstance(content, list) and all(isinstance(each, dict) for each in content):
            values = content
        indent = None if is_json_lines or given.get("append") else 2
        texts = (json.dumps(each, ensure_ascii=False, indent=indent) for each in values)
        return given | {"content": "".join(f"{text}\n" for text in texts)}

    async def perform(self, guest: Guest, call: GuestCall) -> ToolResult:
        run = await guest.write_file(
            self.path,
            self.content,
            append=self.append,
            encoding=self.encoding or None,
            verbatim=self.verbatim,
            key=call.key,
        )
        return ToolResult.of(run)


class EditFile(GuestTool):
    name = "edit_file"
    description = "Replace the text old, which must occur once in the file, with new."
    risk = "write"

    path: Filled
    # Models are trained on several spellings of these two.
    old: Filled = Field(validation_alias=AliasChoices("old", "old_text", "old_string", "old_str"))
    new: str = Field(validation_alias=AliasChoices("new", "new_text", "new_string", "new_str"))
    encoding: Encoding = None

    async def perform(self, guest: Guest, call: GuestCall) -> ToolResult:
        run = await guest.edit_file(
            self.path, self.old, self.new, encoding=self.encoding or None, key=call.key
        )
        return ToolResult.of(run)
