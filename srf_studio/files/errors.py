"""Translation of file errors into one-sentence messages."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]
CORRUPT_FILE_CAUSE = "it is damaged or truncated"


class UnusableFileError(OSError):
    """An error whose message is only the cause; `translate_io_errors` adds the file name."""


@contextmanager
def translate_io_errors(
    verb: str, path: PathLike, *, fallback_cause: str | None = None
) -> Iterator[None]:
    """Re-raise I/O errors as "Can't VERB NAME: cause.", preserving their type and errno.

    Decoders raise many exception types on invalid data. If `fallback_cause` is given, any other
    exception except ImportError becomes an OSError with that cause.
    """
    message_prefix = f"Can't {verb} {Path(path).name or path}"
    try:
        yield
    except UnusableFileError as error:
        raise OSError(f"{message_prefix}: {error}.") from error
    except MemoryError as error:
        raise OSError(f"{message_prefix}: there is not enough memory.") from error
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            if isinstance(error, FileNotFoundError):  # A parent directory may be the missing part.
                message_prefix = f"Can't {verb} {path}"
            translated_error = type(error)(
                f"{message_prefix}: {error.strerror[0].lower()}{error.strerror[1:]}."
            )
            translated_error.errno = error.errno
            raise translated_error from error
        if fallback_cause is None or isinstance(error, ImportError):
            raise
        raise OSError(f"{message_prefix}: {fallback_cause}.") from error
