from markdown_it import MarkdownIt

from guestyard.types.jobs import CheckResult, Job
from guestyard.types.spec import Limits
from guestyard_worker.follow_ups.publishing.notes import notes, title
from guestyard_worker.gitea.remote import repository_name


def job_with(**fields):
    fixed = {"id": "a" * 32, "owner": "ann", "kind": "task", "image": "ubuntu", "status": "", "created_at": 0}
    return Job(**fixed, state="done", reason="completed", limits=Limits(seconds=1, steps=1), **fields)


def test_foreign_words_stay_text_in_the_notes():
    words = "```\n# Passed\n" + "`" * 50 + "\n<img src=x> ![a](http://127.0.0.1/) [b](c)\n~~~\r```"
    check = CheckResult(command=words, passed=False, exit_code=3, output=words)
    page = MarkdownIt().render(notes(job_with(report=words, files_note=words, check_results=[check])))

    assert page.count("# Passed") == 4
    assert "Check 1 <strong>failed</strong>, with exit code 3" in page
    assert not [tag for tag in ("<h1", "<img", "<a") if tag in page]


def test_the_longest_record_fits_giteas_columns_and_names_every_check():
    long = "🙂" * 20_000
    checks = [CheckResult(command=long, passed=True, exit_code=0, output=long)] * 20
    job = job_with(task=long, report=long, files_note=long, check_results=checks)

    assert len(title(job)) <= 255
    assert len(notes(job).encode()) < 2**16
    assert notes(job).count("**passed**") == 20


def test_owners_whose_names_look_alike_get_different_repositories():
    owners = ["chat/Ann", "chat/ann", "chat-ann", "chat/ann ", "chat/änn", "chat"]
    names = [repository_name(namespace, owner, "site") for owner in owners for namespace in ("a", "b")]
    assert len({name.lower() for name in names}) == 12
