"""Jobs and the pool, drawn for a person."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from guestyard.client.local.patches import FileChange
from guestyard.types.files import JobFiles, ProjectList
from guestyard.types.guests import PoolStatus
from guestyard.types.jobs import Job, JobPage, Question, State
from guestyard.types.network import NetworkUse
from guestyard.types.owners import Forgotten, UsageReport
from guestyard.types.text import one_line
from guestyard_cli.display.terminal import errors, output, plain, print_report

_STYLES = {State.DONE: "green", State.FAILED: "red", State.CANCELLED: "yellow"}
_NAMES_SHOWN = 20
_NEXT_LINE = "\n" + " " * 10


def _table(*columns: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for column in columns:
        table.add_column(column, no_wrap=True)
    return table


def _add(table: Table, *cells: object) -> None:
    table.add_row(*(plain("-" if cell is None else str(cell)) for cell in cells))


def _print(table: Table) -> None:
    # At its natural width, so that a narrow terminal never cuts an id short.
    table.width = output.measure(table, options=output.options.update_width(10_000)).maximum
    output.print(table, crop=False)


def _labels(job: Job) -> str | None:
    return ", ".join(one_line(f"{name}={value}", 401) for name, value in job.labels.items()) or None


def _when(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M:%S")


def _request(job: Job) -> str:
    return job.task or job.script or ("(its owner's calls)" if job.manual else "(recorded calls)")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def some_of(names: Sequence[str]) -> str:
    more = names[_NAMES_SHOWN:]
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {len(more)} more" if more else "")


def _hosts(use: NetworkUse) -> str:
    lines = (
        f"{outcome} {some_of([entry.host for entry in use.hosts if entry.outcome == outcome])}"
        for outcome in use.connections
    )
    return _NEXT_LINE.join(lines)


def _results(job: Job) -> dict[str, str | None]:
    """What a job has to show beside its report."""
    checks = (
        f"{'passed' if each.passed else 'FAILED'}  {one_line(each.command, 80)}" for each in job.check_results
    )
    return {
        "confirmed": "no, it went ahead when nobody answered" if job.ran_unconfirmed else None,
        "verdict": None if job.acceptance == "unchecked" else f"{job.acceptance} ({job.acceptance_reason})",
        "checks": _NEXT_LINE.join(checks) or None,
        "network": _hosts(job.network_use or NetworkUse()) or None,
        "files": _NEXT_LINE.join(filter(None, (job.files_url, job.files_note))) or None,
        "release": _NEXT_LINE.join(filter(None, (job.release_url, job.release_note))) or None,
    }


def _print_rows(console: Console, rows: Mapping[str, object]) -> None:
    for name, value in rows.items():
        if value is not None:
            console.print(plain(f"{name:<10}", "bold") + plain(str(value)))


def question_text(question: Question) -> str:
    if question.kind == "confirm":
        lines = ["Run this?", question.text]
    else:
        lines = [question.text, *(f"  {n}. {option}" for n, option in enumerate(question.options, 1))]
    return "\n".join(filter(None, (*lines, question.silence_warning())))


def print_ending(job: Job) -> None:
    """The report goes to standard output alone, so that it can be piped. With a schema, the result does."""
    errors.print()
    if job.result_schema is None:
        print_report(job.report or "")
    else:
        errors.print(plain(job.report or ""))
        if job.has_result:
            print(json.dumps(job.result), flush=True)
    print_summary(job)


def print_summary(job: Job) -> None:
    state = job.outcome or job.state
    summary = f"\n{state} ({job.reason}): {counted(job.steps, 'step')}, {job.seconds:.1f} s"
    if job.has_ended and job.guest and job.guest.state != "stopped":
        summary += ". The guest is not yet confirmed off"
    errors.print(plain(summary, _STYLES.get(state, "")))
    _print_rows(errors, _results(job))


def print_job(job: Job) -> None:
    rows = {
        "id": job.id,
        "state": f"{job.state} ({job.reason or job.status})",
        "kept": job.ends_as and f"it will end as {job.ends_as}",
        job.kind: one_line(_request(job), 200),
        "owner": job.owner,
        "image": job.image,
        "project": job.project,
        "git": job.source and job.source.git and f"{job.source.git} {job.source.ref or ''}".strip(),
        "labels": _labels(job),
        "priority": None if job.priority == "normal" else job.priority,
        "follows": job.follows,
        "setup": _NEXT_LINE.join(one_line(command, 200) for command in job.setup) or None,
        "env": ", ".join(job.env) or None,
        "secrets": ", ".join(job.secret_names) or None,
        "guest": job.guest and f"{job.guest.id} at {job.guest.instance}, {job.guest.state}",
        "position": job.queue_position,
        "created": _when(job.created_at),
        "work": f"{job.steps} steps, {job.seconds:.1f} s, {job.usage.total_tokens} tokens",
        "cost": f"{job.usage.cost:.4g}" if job.usage.cost else None,
        "attempts": job.attempts,
        "exit code": job.exit_code,
    }
    _print_rows(output, rows | _results(job))
    for text in filter(None, (job.report, job.question and question_text(job.question))):
        output.print(plain(f"\n{text}"))


def print_jobs(page: JobPage) -> None:
    # The jobs of a batch have the same task, so only their labels tell them apart.
    has_labels = any(job.labels for job in page.jobs)
    table = _table("ID", "STATE", "CREATED", "OWNER", "TASK", *(["LABELS"] if has_labels else []))
    for job in page.jobs:
        detail = job.obstacle or (job.is_kept and "kept") or (job.acceptance == "unaccepted" and "unaccepted")
        state = f"{job.state} ({detail})" if detail else job.state
        cells = [job.id, state, _when(job.created_at), one_line(job.owner, 600), one_line(_request(job), 50)]
        _add(table, *cells, *([_labels(job)] if has_labels else []))
    _print(table)
    if page.next:
        errors.print(f"There are more: --cursor {page.next}")


def print_files(listing: JobFiles) -> None:
    for file in listing.files:
        link = "" if file.link is None else f" -> {one_line(file.link, 200)}"
        held = " (holds a secret)" if file.holds_secret else ""
        output.print(plain(f"{file.size:>12,}  {file.path}{link}{held}"))
    for folder in listing.empty_folders:
        output.print(plain(f"{'-':>12}  {folder}/"))
    if listing.deleted:
        errors.print(plain(f"The job deleted {some_of(listing.deleted)}."))
    if listing.zip_url:
        errors.print(plain(f"As a zip: {listing.zip_url}"))
    if not listing.commit:
        errors.print(plain("The job has saved no files."))


def summary_of(changes: Sequence[FileChange]) -> str:
    rows = []
    for change in changes[:_NAMES_SHOWN]:
        lines = "+{} -{}".format(*change.lines) if change.lines else "binary"
        renamed = f"{change.old_path} -> " if change.old_path != change.path else ""
        rows.append(f"{lines:>12}  {renamed}{change.path}")
    if more := changes[_NAMES_SHOWN:]:
        rows.append(f"{'':>12}  and {len(more)} more")
    return "\n".join(rows)


def print_projects(found: ProjectList) -> None:
    table = _table("NAME", "COMMIT", *(["OWNER"] if any(each.owner for each in found.projects) else []))
    for project in found.projects:
        _add(table, project.name, project.commit, *filter(None, [project.owner]))
    _print(table)


def print_usage(report: UsageReport) -> None:
    table = _table("OWNER", "JOBS", "GUEST TIME", "TOKENS", "COST", "STORAGE")
    for each in report.owners:
        minutes, seconds = divmod(round(each.guest_seconds), 60)
        time = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        size = None if each.storage_bytes is None else decimal(each.storage_bytes)
        _add(table, each.owner, each.jobs, time, f"{each.total_tokens:,}", f"{each.cost:.4f}", size)
    _print(table)


def print_forgotten(done: Forgotten) -> None:
    counts = {"job": done.jobs, "project": done.projects, "upload": done.uploads, "saved agent": done.agents}
    removed = ", ".join(counted(number, noun) for noun, number in counts.items() if number)
    if removed:
        output.print(plain(f"Removed {removed} of {done.owner}."))
    else:
        output.print(plain(f"{done.owner} had no job, project, upload or saved agent left."))
    if done.gitea:
        output.print("A worker now deletes any repositories that they have in Gitea.")


def _print_links(pool: PoolStatus) -> None:
    for each in pool.instances:
        if each.link == "direct":
            output.print(plain(f"Workers connect directly to the guests at {each.name}."))
        elif each.link:
            slow = f"Workers reach the guests at {each.name} through the guest agent, which is slow."
            output.print(plain(f"{slow} {each.link_advice}", "yellow"))


def print_pool(pool: PoolStatus) -> None:
    instances = _table("INSTANCE", "PROVIDER", "GUESTS", "FOREIGN", "IMAGES", "HEALTH")
    for each in pool.instances:
        images = ", ".join(image.name for image in each.images)
        taken = f"{each.guests}/{each.max_guests}"
        foreign = f"{each.foreign_guests} ({', '.join(each.foreign_deployments)})".removesuffix(" ()")
        health = each.problem or ("drained" if each.drained else "ok")
        _add(instances, each.name, each.provider, taken, foreign, images, health)
    guests = _table("GUEST", "INSTANCE", "IMAGE", "STATE", "JOB")
    for guest in pool.guests:
        _add(guests, guest.id, guest.instance, guest.image, guest.state, guest.job_id)
    workers = _table("WORKER", "JOBS")
    for worker in pool.workers:
        _add(workers, worker.name, f"{worker.jobs}/{worker.max_jobs}")
    for table in (instances, guests, workers):
        if table.row_count:
            _print(table)
            output.print()
    _print_links(pool)
    live = ", ".join(f"{count} {state}" for state, count in pool.jobs.items() if count)
    output.print(plain(f"Jobs: {live or 'none live'}." + ("" if pool.workers else " No worker is running.")))
    if pool.paused:
        output.print(plain("Admission is paused.", "yellow"))
    if others := pool.processes_with_other_settings:
        output.print(plain(f"Processes with other settings than those in force: {others}.", "yellow"))
