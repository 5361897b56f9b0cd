"""Persistent window settings, stored with QSettings.

Create the QApplication first: Qt treats the first thread that uses it as the GUI thread.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

from PySide6.QtCore import QSettings

_RecentListKey = Literal["recent", "models"]
_MAX_RECENT_FILES = 10
# QSettings blocks on disk I/O, so it runs outside the GUI thread. One worker preserves the order.
_settings_executor = ThreadPoolExecutor(1)


def read_setting(key: str, default: object) -> Any:
    """Return the value stored under `key`, converted to the type of `default`, or `default`."""
    return _settings_executor.submit(_read_value, key, default).result()


def write_setting(key: str, value: object) -> None:
    _settings_executor.submit(_write_value, key, value)


def get_last_directory() -> Path:
    return Path(read_setting("folder", str(Path.home())))


def set_last_directory(directory: Path) -> None:
    write_setting("folder", str(directory))


def get_recent_files(key: _RecentListKey) -> list[Path]:
    """Return the paths stored under `key`, most recent first."""
    return [Path(name) for name in read_setting(key, [])]


def add_recent_file(key: _RecentListKey, path: Path) -> None:
    def prepend_path() -> None:
        names = dict.fromkeys([str(path.absolute()), *_read_value(key, [])])
        _write_value(key, list(names)[:_MAX_RECENT_FILES])

    _settings_executor.submit(prepend_path)


def _open_settings() -> QSettings:
    return QSettings(QSettings.Format.IniFormat, QSettings.Scope.UserScope, "srf-studio", "window")


def _read_value(key: str, default: object) -> Any:
    return _open_settings().value(key, default, type(default))


def _write_value(key: str, value: object) -> None:
    settings = _open_settings()
    settings.setValue(key, value)
    settings.sync()
