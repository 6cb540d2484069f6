"""The tree that the API makes of a report."""

import asyncio
import threading

import pytest

from guestyard_api.console import markdown, report_routes
from guestyard_api.console.markdown import tree_of


def written(nodes):
    """As `tag[href](children)`."""
    return "".join(
        node
        if isinstance(node, str)
        else f"{node.tag}{[node.href] if node.href else ''}({written(node.children)})"
        for node in nodes
    )


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("# A\n\n**b** *c* ~~d~~ `e`\nf", "h1(A)p(strong(b) em(c) s(d) code(e)br()f)"),
        ("- a\n  1. b\n\n---\n> c", "ul(li(aol(li(b))))hr()blockquote(p(c))"),
        ("```py\n<b>\n```\n\n    x", "pre(<b>\n)pre(x\n)"),
        ("|a|\n|-|\n|b|", "table(thead(tr(th(a)))tbody(tr(td(b))))"),
        ("<script>a</script> <img src=x> &lt;", "p(<script>a</script> <img src=x> <)"),
        ("[a](https://x.test/b) <c@x.test>", "p(a['https://x.test/b'](a) a['mailto:c@x.test'](c@x.test))"),
        ("[](http://x.test)", "p(a['http://x.test'](http://x.test))"),
        ("![a &amp; b](http://x.test/i)", "p(a['http://x.test/i'](Image: a & b))"),
        ("[![a](http://x.test/i)](http://x.test)", "p(a['http://x.test'](Image: a (http://x.test/i)))"),
        ("![chart](chart.png) [notes.md](notes.md)", "p(Image: chart (chart.png) notes.md)"),
    ],
)
def test_markdown_becomes_harmless_elements(text, tree):
    assert written(tree_of(text)) == tree


@pytest.mark.parametrize(
    "address",
    [
        "javascript:a",
        "JaVa&#83;cript:a",
        "data:text/html,a",
        "//x.test",
        "/v1/jobs",
        "#/new",
        "http:/v1",
        "blob:a",
    ],
)
def test_only_a_whole_web_or_mail_address_makes_a_link(address):
    for text in (f"[a]({address})", f"![a]({address})", f"[a]\n\n[a]: {address}", f"<{address}>"):
        (paragraph,) = tree_of(text)
        assert {type(child) for child in paragraph.children} == {str}


COSTLY = {
    "long": "a" * (markdown.MAX_CHARACTERS + 1),
    "deep quotes": ">" * 100 + " the end",
    "deep lists": "- " * 100 + "the end",
    "deep emphasis": "*" * 200 + "a" + "*" * 200,
    "a table of filled-in cells": "|a" * 1000 + "\n" + "|-" * 1000 + "\n" + "a\n" * 1000,
    "one address many times": "[a]: http://x.test/" + "y" * 5000 + "\n\n" + "[a] " * 100,
}


@pytest.mark.parametrize("text", COSTLY.values(), ids=COSTLY)
def test_a_costly_text_gets_no_tree(text):
    assert tree_of(text) is None


@pytest.mark.parametrize("start", ["> ", "- ", "> 1. "])
def test_no_depth_loses_text(start):
    trees = [tree_of(start * depth + "the end") for depth in range(1, 30)]
    assert trees[3]
    assert all(tree is None or "the end" in written(tree) for tree in trees)


@pytest.mark.slow
async def test_the_api_answers_while_reports_are_parsed_one_at_a_time(deploy, model, monkeypatch):
    yard = await deploy().serve(worker=False)
    job = await yard.client().cancel((await yard.client().submit("A task.")).id)
    began, may_end, parsing = threading.Event(), threading.Event(), []

    def held(text):
        parsing.append(text)
        began.set()
        assert may_end.wait(30)

    monkeypatch.setattr(report_routes, "tree_of", held)
    replies = asyncio.gather(*(yard.http().get(f"/v1/jobs/{job.id}/report") for _ in range(3)))
    assert await asyncio.to_thread(began.wait, 30)
    assert (await yard.client().get(job.id)).state == "cancelled"
    at_once = len(parsing)
    may_end.set()

    assert [reply.json() for reply in await replies] == [{"text": job.report or ""}] * 3
    assert at_once == 1
