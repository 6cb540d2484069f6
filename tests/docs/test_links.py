"""Every link in the docs, and every page that the code names, leads somewhere."""

import re
from urllib.parse import unquote, urlsplit

from tests.docs.pages import anchors, files, links
from tests.rig.basics import ROOT

INDEX = ROOT / "docs/README.md"
MENTION = re.compile(rb"docs/[\w/-]+\.md(?:#[\w-]+)?")


def leads_somewhere(page, address):
    parts = urlsplit(address)
    if parts.scheme:
        return True
    target = (page.parent / unquote(parts.path)).resolve() if parts.path else page
    if not target.exists():
        return False
    return not parts.fragment or unquote(parts.fragment) in anchors(target)


def test_every_link_leads_to_a_file_and_a_heading():
    found = [(page, address) for page in files("*.md") for address in links(page)]
    broken = [f"{page.relative_to(ROOT)}: {to}" for page, to in found if not leads_somewhere(page, to)]
    assert found
    assert not broken, "\n".join(broken)


def test_every_page_that_a_file_names_exists():
    found = [(file, name.decode()) for file in files() for name in MENTION.findall(file.read_bytes())]
    broken = [
        f"{file.relative_to(ROOT)}: {name}"
        for file, name in found
        if not leads_somewhere(ROOT / "README.md", name)
    ]
    assert found
    assert not broken, "\n".join(broken)


def test_the_index_lists_every_page():
    listed = {(INDEX.parent / urlsplit(address).path).resolve() for address in links(INDEX)}
    assert set(files("docs/*.md")) - listed == {INDEX}


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# The `up` command, again\n## Twice\n## Twice\n```sh\n# Comment\n[code](gone.md)\n```\n"
        "[a](#the-up-command-again) [b](a.md#twice-1) [c](#comment) [d\nd](b.md) ![e](e.png) [f](#twice-2)"
    )
    broken = [address for address in links(page) if not leads_somewhere(page, address)]
    assert broken == ["#comment", "b.md", "e.png", "#twice-2"]
