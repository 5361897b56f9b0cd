"""Autosave unsaved documents, for recovery at the next start after a crash."""

import os
import shutil
import threading
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from srf_studio.document.document import Document
from srf_studio.document.loading import MANIFEST, load_document
from srf_studio.document.project import collect_members
from srf_studio.files.atomic import write_atomically
from srf_studio.files.errors import CORRUPT_FILE_CAUSE, translate_io_errors
from srf_studio.pipeline.node import generate_id

_SOURCE = "source"


def get_autosave_directory() -> Path:
    return platformdirs.user_state_path("srf-studio", appauthor=False) / "autosave"


class Autosave:
    """One window's autosave. The system frees its lock when the process ends, however it ends."""

    def __init__(self, directory: Path | None = None) -> None:
        self.directory = directory or get_autosave_directory() / generate_id()
        self._lock = FileLock(self.directory.with_suffix(".lock"), thread_local=False)
        self._thread_lock = threading.RLock()
        self._saved_key: object = None

    def save_document(self, document: Document) -> None:
        """Write the members added since the last call. Concurrent edits are allowed."""
        with self._thread_lock:
            if not document.modified:
                self.delete_files()
                return
            edits, position = document.get_history()
            state_key = (document.id, [edit.id for edit in edits], position, document.revision)
            if state_key == self._saved_key:
                return
            with translate_io_errors("autosave to", self.directory.parent):
                self.directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self.acquire_lock()
                self.directory.mkdir(exist_ok=True)
            required_members = {_SOURCE: iter([os.fsencode(document.path or "")])}
            required_members |= collect_members(document, edits, position)
            for name, chunks in required_members.items():
                if name in (MANIFEST, _SOURCE) or not (self.directory / name).exists():
                    with (
                        write_atomically(self.directory / name) as temporary,
                        temporary.open("wb") as file,
                    ):
                        file.writelines(chunks)
            for path in self.directory.iterdir():
                if path.name not in required_members:
                    path.unlink()
            self._saved_key = state_key

    def delete_files(self) -> None:
        """Delete the autosave and release its lock, once the document is saved or discarded."""
        with self._thread_lock:
            self._saved_key = None
            if self._lock.is_locked:
                (self.directory / MANIFEST).unlink(missing_ok=True)
                shutil.rmtree(self.directory, ignore_errors=True)
                self._lock.release()
                Path(self._lock.lock_file).unlink(missing_ok=True)

    def acquire_lock(self) -> None:
        """Acquire the file lock; raise `Timeout` if a running window holds it."""
        if not self._lock.is_locked:
            self._lock.acquire(blocking=False)


@dataclass(frozen=True)
class OrphanedAutosave:
    """An autosave that no window owns. Reuse its `autosave`, or delete its files."""

    autosave: Autosave
    path: Path | None
    """The document's file path."""
    modified_time: datetime

    def recover_document(self) -> Document:
        directory = self.autosave.directory
        with translate_io_errors(
            "recover", self.path or "the image", fallback_cause=CORRUPT_FILE_CAUSE
        ):
            document = load_document(lambda name: (directory / name).open("rb"), self.path)
        document.mark_saved(None)
        return document


def find_orphaned_autosaves() -> list[OrphanedAutosave]:
    """The autosaves that no running window holds, newest first."""
    orphans = []
    for directory in filter(Path.is_dir, get_autosave_directory().glob("*")):
        autosave = Autosave(directory)
        try:
            autosave.acquire_lock()
            time = datetime.fromtimestamp((directory / MANIFEST).stat().st_mtime)
            source = os.fsdecode((directory / _SOURCE).read_bytes())
        except Timeout:
            continue
        except FileNotFoundError:  # The crash came during its first autosave.
            autosave.delete_files()
        else:
            orphans.append(OrphanedAutosave(autosave, Path(source) if source else None, time))
    return sorted(orphans, key=lambda orphan: orphan.modified_time, reverse=True)
