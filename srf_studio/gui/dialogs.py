"""File dialogs and message boxes. File dialogs start in the most recently used directory."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from PySide6.QtCore import QMimeData, Qt
from PySide6.QtWidgets import QAbstractButton, QFileDialog, QMessageBox, QWidget

from srf_studio.files.formats import EXTENSIONS
from srf_studio.gui.settings_store import get_last_directory, set_last_directory


def build_image_filter(*extra_suffixes: str) -> str:
    patterns = " ".join(f"*{suffix}" for suffix in (*sorted(EXTENSIONS), *extra_suffixes))
    return f"Images ({patterns});;All files (*)"


def get_local_paths(data: QMimeData) -> list[Path]:
    """Return the local file paths in drag-and-drop or clipboard `data`."""
    return [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]


def _record_selected_path(name: str) -> Path | None:
    if not name:
        return None
    set_last_directory(Path(name).parent)
    return Path(name)


def prompt_open_path(parent: QWidget, title: str, filters: str) -> Path | None:
    return _record_selected_path(
        QFileDialog.getOpenFileName(parent, title, str(get_last_directory()), filters)[0]
    )


def prompt_open_paths(parent: QWidget, title: str, filters: str) -> list[Path]:
    names, _ = QFileDialog.getOpenFileNames(parent, title, str(get_last_directory()), filters)
    if names:
        set_last_directory(Path(names[0]).parent)
    return [Path(name) for name in names]


def prompt_directory(parent: QWidget, title: str) -> Path | None:
    return _record_selected_path(
        QFileDialog.getExistingDirectory(parent, title, str(get_last_directory()))
    )


def prompt_save_path(
    parent: QWidget, title: str, default_name: str | Path, filters: str
) -> Path | None:
    """Prompt for an output path; return None if the user cancels.

    A name that ends in none of the suffixes in `filters`, such as "scan 1.2", gets that of the
    selected filter. The caller must write to exactly the returned path.
    """
    initial_path = get_last_directory() / default_name
    matching_filters = (
        name_filter
        for name_filter in filters.split(";;")
        if f"*{initial_path.suffix.lower()}" in name_filter
    )
    name, selected_filter = QFileDialog.getSaveFileName(
        parent, title, str(initial_path), filters, next(matching_filters, "")
    )
    path = _record_selected_path(name)
    if path is None or path.suffix.lower() in _parse_suffixes(filters):
        return path
    # The file dialog has only confirmed replacing the name as typed.
    path = path.with_name(path.name + _parse_suffixes(selected_filter or filters)[0])
    return path if not path.exists() or _confirm_replacement(parent, path) else None


def _parse_suffixes(filters: str) -> list[str]:
    return re.findall(r"\*(\.[^\s)]+)", filters)


def _confirm_replacement(parent: QWidget, path: Path) -> bool:
    confirmations: list[Path] = []
    callbacks = {"Replace": lambda: confirmations.append(path)}
    create_question_box(parent, f"Replace {path.name}?", "", callbacks).exec()
    return bool(confirmations)


def create_question_box(
    parent: QWidget,
    text: str,
    detail: str,
    callbacks: Mapping[str, Callable[[], object]],
    *,
    cancel_label: str = "Cancel",
) -> QMessageBox:
    """Create a message box with one button per key of `callbacks`; the caller opens it.

    The first key is the default button. The button labeled `cancel_label` calls no callback.
    """
    box = QMessageBox(parent)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.setWindowTitle("SRF Studio")
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(f"{text}\n\n{detail}".strip())
    buttons: dict[QAbstractButton, str] = {}
    for name in callbacks:
        # Standard buttons get the platform's button order and shortcuts.
        standard = QMessageBox.StandardButton.__members__.get(name)
        role = QMessageBox.ButtonRole.AcceptRole
        button = box.addButton(name, role) if standard is None else box.addButton(standard)
        if all(other[0] != name[0] for other in buttons.values()):
            button.setText(f"&{name}")
        if not buttons:
            box.setDefaultButton(button)
        buttons[button] = name
    box.addButton(QMessageBox.StandardButton.Cancel).setText(cancel_label)

    def on_finished() -> None:
        if (name := buttons.get(box.clickedButton())) is not None:
            callbacks[name]()

    box.finished.connect(on_finished)
    return box
