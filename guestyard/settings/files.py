"""Settings of uploads, a job's files, projects and signed links."""

from guestyard.settings.fields import Positive, Seconds, Section


class FileSettings(Section):
    """Uploads, jobs' files, projects and signed links. Sizes are in MiB. See docs/reference/files.md."""

    upload_mb: Positive = 100
    """The size limit of one upload."""
    upload_mb_per_owner: Positive = 2048
    """The size limit of all of an owner's unexpired uploads together."""
    uploads_per_owner: Positive = 1000
    """The most unexpired uploads that one owner may have."""
    upload_seconds: Seconds = 24 * 3600
    """How long an upload is kept after its last use."""
    job_mb: Positive = 512
    """The size limit of one save of a job's files, including its git repositories."""
    job_files: Positive = 20_000
    """The most files in one save."""
    history_mb: Positive = 2048
    """The size limit of all the saves of one project. A job with no project that passes it makes only its
    last save, and a follow-up job that is past half of it starts a new history."""
    call_output_mb: Positive = 1024
    """How much long output of one job's calls is kept for download. The oldest is dropped first."""
    projects_per_owner: Positive = 200
    """The most projects that one owner may have. A job that would make one more ends as `start_failed`."""
    autosave_seconds: Seconds = 300
    """The time between two automatic saves of a running job's files."""
    save_seconds: Seconds = 600
    """The longest that a save may take, or that copying files into a guest may stall. Copying that makes
    progress is not cut off by `limits.start_seconds`."""
    link_seconds: Seconds = 7 * 24 * 3600
    """The longest that a signed link stays valid."""
