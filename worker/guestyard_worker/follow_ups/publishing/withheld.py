"""Keeps a release from sending earlier saves that hold a value which has since been given as a secret."""

from guestyard.saves.finding import Finder
from guestyard.saves.git import AUTHOR, EMAIL, Git
from guestyard.saves.reading import Reader
from guestyard.saves.records import Manifest
from guestyard.saves.workspace import in_thread
from guestyard_worker.gitea.transport import Transport

WITHOUT_HISTORY = "an earlier save holds the value of a secret, so no earlier commit was sent"


async def commit_without_history(
    reader: Reader, save: Manifest, git: Git, transport: Transport
) -> str | None:
    """A commit of the save's files with no parent, if its own commit would bring a secret to Gitea."""
    held = (await in_thread(reader.snapshot, save.id)).details.secrets if save.holds_secrets else []
    if not (secrets := [each.pair for each in held if each.in_history]):
        return None
    theirs = await transport.fetch_main()
    if not await in_thread(Finder(secrets).in_history, git, save.commit, theirs):
        return None
    # With the save's time, so that every try makes the same commit.
    who = f"{AUTHOR} <{EMAIL}> {save.time} +0000"
    text = f"tree {save.tree}\nauthor {who}\ncommitter {who}\n\nThe job's files\n"
    made = await in_thread(
        lambda: git.run("hash-object", "-t", "commit", "-w", "--stdin", given=[text.encode()])
    )
    return made.decode().strip()
