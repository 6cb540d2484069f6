"""Settings of the blob store."""

from typing import Self

from pydantic import field_validator, model_validator

from guestyard.settings.fields import LocalPath, Section, Token, check_url

_FOR_S3 = ("endpoint", "region", "access_key_id", "secret_access_key")


class BlobSettings(Section):
    """The blob store holds uploads, jobs' files, projects and screenshots, in a folder or an S3 bucket. See
    docs/reference/configuration.md."""

    folder: LocalPath | None = None
    """The folder for blobs. It is made at the first write, and only its owner can read it. Default: `blobs`
    in `data_dir`."""
    url: str | None = None
    """`s3://BUCKET` or `s3://BUCKET/PREFIX`, to use S3 instead of a folder. The bucket must exist."""
    endpoint: str | None = None
    """The URL of an S3 server other than AWS."""
    region: str | None = None
    """The bucket's region. Default: `us-east-1`."""
    access_key_id: str | None = None
    """The id of the S3 access key. Default: the `AWS_*` variables, or else the machine's role."""
    secret_access_key: Token | None = None
    """The secret of that access key. Set it together with `access_key_id`."""

    @field_validator("url")
    @classmethod
    def _url(cls, url: str | None) -> str | None:
        if url is not None:
            check_url(url, "s3")
            if "@" in url:
                raise ValueError("must hold no login; set access_key_id and secret_access_key")
        return url

    @field_validator("endpoint")
    @classmethod
    def _endpoint(cls, url: str | None) -> str | None:
        if url is not None:
            check_url(url, "http", "https")
        return url

    @model_validator(mode="after")
    def _one_store(self) -> Self:
        if self.url and self.folder:
            raise ValueError("set folder or url, not both")
        if not self.url and (stray := [name for name in _FOR_S3 if getattr(self, name)]):
            raise ValueError(f'{stray[0]} is for S3, so also set url = "s3://BUCKET"')
        if bool(self.access_key_id) != bool(self.secret_access_key):
            raise ValueError("set both access_key_id and secret_access_key, or neither")
        return self
