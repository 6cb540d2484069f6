"""The tools that read and change text files."""

from pydantic import AliasChoices, Field

from guestyard_vmpool.guest import Guest
from guestyard_worker.tools.guest_tool import GuestCall, GuestTool, ToolResult
from guestyard_worker.tools.tool import Filled


class ReadFile(GuestTool):
    name = "read_file"
    description = "Read a text file."
    risk = "read"

    path: Filled

    async def perform(self, guest: Guest, call: GuestCall) -> ToolResult:
        return ToolResult.of(await guest.read_file(self.path, key=call.key))


class WriteFile(GuestTool):
    name = "write_file"
    description = "Create or replace a text file, or append to it."
    risk = "write"

    path: Filled
    content: str
    append: bool = False

    async def perform(self, guest: Guest, call: GuestCall) -> ToolResult:
        return ToolResult.of(
            await guest.write_file(self.path, self.content, append=self.append, key=call.key)
        )


class EditFile(GuestTool):
    name = "edit_file"
    description = "Replace the text old, which must occur once in the file, with new."
    risk = "write"

    path: Filled
    # Models are trained on several spellings of these two.
    old: Filled = Field(validation_alias=AliasChoices("old", "old_text", "old_string", "old_str"))
    new: str = Field(validation_alias=AliasChoices("new", "new_text", "new_string", "new_str"))

    async def perform(self, guest: Guest, call: GuestCall) -> ToolResult:
        return ToolResult.of(await guest.edit_file(self.path, self.old, self.new, key=call.key))
