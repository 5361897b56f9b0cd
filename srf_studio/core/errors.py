"""The user-error type, and the log file that records every other exception."""

from contextlib import closing, suppress
from pathlib import Path

_MAX_LOG_BYTES = 1_000_000


class InvalidInputError(ValueError):
    """An invalid argument or setting. The message is one sentence addressed to the user."""


USER_ERRORS = (InvalidInputError, OSError)
"""The exception types that are reported by message only, without a traceback."""


def get_log_path() -> Path:
    """Return the path of the log file, which may not exist yet."""
    import platformdirs

    return platformdirs.user_log_path("srf-studio", appauthor=False) / "errors.log"


def log_exception(error: BaseException) -> Path | None:
    """Append the traceback of `error` to the log file; return its path, or None if unwritable."""
    import logging
    from logging.handlers import RotatingFileHandler

    path = get_log_path()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        handler = RotatingFileHandler(
            path, "a", _MAX_LOG_BYTES, backupCount=1, encoding="utf-8", errors="backslashreplace"
        )
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        exception_info = type(error), error, error.__traceback__
        with closing(handler):
            handler.handle(
                logging.makeLogRecord({"msg": "Unexpected exception", "exc_info": exception_info})
            )
        return path
    return None


def describe_unexpected_error(error: Exception) -> str:
    """Log the traceback of `error`, and return a message that names the log file."""
    log_path = log_exception(error)
    return f"Unexpected {error!r}" + (f"; the traceback is in {log_path}." if log_path else ".")
