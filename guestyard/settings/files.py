"""Settings of uploads, a job's files, projects and signed links."""

from guestyard.settings.fields import Positive, Seconds, Section


class FileSettings(Section):
    upload_mb: Positive = 100
    upload_mb_per_owner: Positive = 2048
    uploads_per_owner: Positive = 1000
    upload_seconds: Seconds = 24 * 3600
    job_mb: Positive = 512
    job_files: Positive = 20_000
    history_mb: Positive = 2048
    call_output_mb: Positive = 1024
    projects_per_owner: Positive = 200
    autosave_seconds: Seconds = 300
    save_seconds: Seconds = 600
    link_seconds: Seconds = 7 * 24 * 3600
