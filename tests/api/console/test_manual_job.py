"""The page of a manual job, in a real browser."""

import pytest

from tests.api.console.browser import button, has_state, part, shows


@pytest.mark.slow
async def test_it_shows_the_owners_calls_and_can_be_finished_but_not_told_anything(yard, browser):
    job = await yard.client().submit(manual=True)
    guest = yard.client().guest_of(job.id)
    await guest.write("made.txt", "<b>text</b>")
    await guest.run(["grep", "-e", "it's not there", "-e", "text", "made.txt"])
    page = await browser.signed_in(yard, f"/jobs/{job.id}")

    await page.get_by_role("heading", name="A manual job").wait_for()
    for text in ("Wrote 11 bytes", r"$ grep -e 'it'\''s not there' -e text made.txt", "<b>text</b>", "Owner"):
        await shows(part(page, "Timeline"), text)
    assert [await box.get_attribute("aria-label") for box in await page.get_by_role("textbox").all()] == [
        "Command"
    ]
    await button(page, "Finish").click()
    await button(page, "Finish job").click()
    await has_state(page, "Done")
    await shows(part(page, "Files"), "made.txt")
