"""Which storage faults are lasting, so that waiting will not help, and how to put a fault in words."""

import errno
from collections.abc import Iterator

from hct.errors import InputError
from job.errors import StorageError
from job.store.redaction import redact

_CREDENTIAL_FAULTS = {
    "ClientAuthenticationError",
    "DefaultCredentialsError",
    "NoCredentialsError",
    "PartialCredentialsError",
    "ProfileNotFound",
}
_TOKEN_FAULTS = {"ExpiredToken", "InvalidToken", "InvalidTokenId", "TokenRefreshRequired"}
_RENEW = "Renew the credentials in the environment, such as AWS_SESSION_TOKEN."
_NO_ROUTE = (errno.ECONNREFUSED, errno.ECONNRESET, errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ETIMEDOUT)
_HOLDERS = {"NoSuchBucket": "bucket", "ContainerNotFound": "container"}


class DiskFullError(StorageError):
    """Files can still be read and deleted."""


class MissingBucketError(Exception):
    """Its text is the service's word for a bucket."""


def lasting_fault(verb: str, url: str, error: Exception) -> Exception | None:
    """The error to raise at once, or None if the fault may pass."""
    start = f"Cannot {verb} {redact(url)}"
    number = getattr(error, "errno", None)
    code = service_code(error)
    status = _http_status(error)
    kind = type(error).__name__
    if number in (errno.ENOSPC, errno.EDQUOT) or code in ("XMinioStorageFull", "QuotaExceeded"):
        return DiskFullError(f"{start}: no space left, the disk is full. Free some, then run the same command again.")
    holder = str(error) if isinstance(error, MissingBucketError) else _HOLDERS.get(code or "")
    if holder:
        return InputError(f"{start}: the {holder} does not exist. Check its name, or create it.")
    if code in _TOKEN_FAULTS:
        return InputError(f"{start}: the session token has expired or is invalid ({code}). {_RENEW}")
    if code == "400":  # S3 answers a HEAD request, which starts every read, without saying what is wrong
        return InputError(
            f"{start}: the server refused the request (400), as it does when a session token has expired or is "
            f"invalid. {_RENEW} If they are current, check the region."
        )
    if status == 501:
        return InputError(
            f"{start}: the server does not implement this request (501). The output needs a store that supports "
            "conditional writes (If-None-Match). Upgrade the server, or choose another --output."
        )
    is_refused = status in (401, 403) or str(error).startswith("Forbidden: ")  # gcsfs gives 403 in words alone
    if is_refused or isinstance(error, PermissionError) or number == errno.EROFS or kind in _CREDENTIAL_FAULTS:
        what = "credentials in the environment, and what they may access" if "://" in url else "permissions"
        return InputError(f"{describe(verb, url, error)} Check the {what}.")
    if isinstance(error, NotADirectoryError):
        return InputError(f"{start}: part of the path is a file, where a folder is needed.")
    if is_absent(error):
        advice = "Check that its bucket exists." if verb == "write" and "://" in url else "Check the path."
        return InputError(f"{start}: no such file. {advice}")
    if isinstance(error, IsADirectoryError):
        return InputError(f"{start}: it is a folder. Name a file.")
    is_bad_name = kind == "ParamValidationError" or code in ("InvalidBucketName", "InvalidResourceName")
    if is_bad_name or number == errno.ENAMETOOLONG:
        return InputError(f"{describe(verb, url, error)} Check the name.")
    return None


def is_absent(error: Exception) -> bool:
    """Whether the file is not there. fsspec says the same of a web server that fails or is out of reach."""
    is_unreachable = any(isinstance(cause, OSError) and cause.errno in _NO_ROUTE for cause in _chain(error))
    is_missing = isinstance(error, FileNotFoundError | NotADirectoryError) or service_code(error) == "BlobNotFound"
    is_other_fault = is_unreachable or service_code(error) in _HOLDERS or _http_status(error) not in (None, 404, 410)
    return is_missing and not is_other_fault


def service_code(error: Exception) -> str | None:
    """The service's own name for a fault. S3's is in the answer, and Azure's on the error."""
    for cause in _chain(error):
        response = getattr(cause, "response", None)
        code = response.get("Error", {}).get("Code") if isinstance(response, dict) else None
        if code := code or getattr(cause, "error_code", None):
            return str(getattr(code, "value", code))
    return None


def describe(verb: str, url: str, error: Exception) -> str:
    if isinstance(error, FileNotFoundError) and isinstance(error.__cause__, Exception):
        error = error.__cause__
    reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
    first_line = redact(reason, url).partition("\n")[0]
    return f"Cannot {verb} {redact(url)}: {first_line.rstrip('.')}."


def _http_status(error: Exception) -> int | None:
    """As botocore, aiohttp, Azure's SDK and gcsfs report it."""
    for cause in _chain(error):
        response = getattr(cause, "response", None)
        if isinstance(response, dict):
            return int(response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)) or None
        for name in ("status", "status_code", "code"):
            if isinstance(status := getattr(cause, name, None), int) and status:
                return status
    return None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """The error and its causes. The drivers wrap the SDKs' errors in Python's own."""
    while error is not None:
        yield error
        error = error.__cause__
