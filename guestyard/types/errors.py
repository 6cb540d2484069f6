"""Errors that cross package boundaries. Each message names the cause and, where there is one, the fix."""


class GuestyardError(Exception):
    """The root of every error that Guestyard raises on purpose."""


class SetupError(GuestyardError):
    """A setting, a file or the machine keeps a command from starting."""


class StoreUnavailableError(GuestyardError):
    """Redis did not answer, or cannot take writes. The call may or may not have been applied."""


class NotFoundError(GuestyardError):
    """What a request names does not exist."""


class JobNotFoundError(NotFoundError):
    """No such job, or none that the caller may know of."""

    def __init__(self, message: str = "No job has this id. It may have expired.") -> None:
        super().__init__(message)


class InvalidRequestError(GuestyardError):
    """One field of a request is wrong."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class ForbiddenError(GuestyardError):
    """The caller is known, and may not do this."""


class ConflictError(GuestyardError):
    """The request does not fit what has already happened."""


class StaleQuestionError(ConflictError):
    """The question has been answered, has run out of time, or never was."""

    def __init__(
        self, message: str = "That question is not open. Read the job to see what it waits for."
    ) -> None:
        super().__init__(message)


class QueueFullError(GuestyardError):
    """The owner's queue, or the deployment's, takes no more jobs."""


class LeaseLostError(GuestyardError):
    """The job or guest is no longer this process's to change."""


class UnreachableError(GuestyardError):
    """The client got no answer from the API."""


class ApiError(GuestyardError):
    """The API refused a client's request."""

    def __init__(self, status: int, detail: str, field: str | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail
        self.field = field


class JobFailedError(GuestyardError):
    """A manual job did not get ready, or did not end well."""

    def __init__(self, message: str, job_id: str) -> None:
        super().__init__(message)
        self.job_id = job_id


class CallError(GuestyardError):
    """A call in a guest gave no result. Its `status` says whether it may have run all the same."""

    def __init__(self, message: str, status: str = "failed") -> None:
        super().__init__(message)
        self.status = status


class GuestFileError(CallError, OSError):
    """A file in a guest could not be read or written."""

    def __init__(self, message: str, number: int, path: str) -> None:
        super().__init__(message)
        self.errno, self.filename = number, path

    def __str__(self) -> str:
        return str(self.args[0])


class GuestFileNotFoundError(GuestFileError, FileNotFoundError):
    pass


class GuestIsADirectoryError(GuestFileError, IsADirectoryError):
    pass


class GuestNotADirectoryError(GuestFileError, NotADirectoryError):
    pass


class GuestPermissionError(GuestFileError, PermissionError):
    pass


class GuestFileTooLargeError(GuestFileError):
    pass
