"""The batch dialog: its options, and a queue with a status for each file."""

from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QDialog,
    QFormLayout,
    QHeaderView,
    QLineEdit,
    QProgressBar,
    QPushButton,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from srf_studio.batch.plan import NAME_PLACEHOLDER
from srf_studio.batch.running import TaskReport
from srf_studio.batch.tasks import Task, TaskList
from srf_studio.files.formats import AVIF, JPEG, WRITABLE_FORMATS
from srf_studio.gui.dialogs import get_local_paths
from srf_studio.gui.overrides import called_by_qt
from srf_studio.gui.panels.export_dialog import DEFAULT_QUALITY, create_strip_location_checkbox
from srf_studio.gui.panels.widgets import (
    Slider,
    create_checkbox,
    create_column,
    create_combo_box,
    create_note,
    create_row,
    format_tooltip,
    resize_within_screen,
)
from srf_studio.gui.theme import create_icon

_QUALITY_EXTENSIONS = (None, JPEG.extensions[0], AVIF.extensions[0])
_ICONS = {
    "running": ("progress-clock", None),
    "done": ("check", "#2da44e"),
    "skipped": ("debug-step-over", None),
    "failed": ("alert-circle-outline", "#e5534b"),
}


class BatchDialog(QDialog):
    paths_dropped = Signal(object)
    """Emitted with the list of dropped file and directory paths."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setObjectName("batch_dialog")
        self.setWindowTitle("Batch")
        resize_within_screen(self, 820, 580)
        self.setAcceptDrops(True)
        self.add_files_button, self.add_directory_button = (
            QPushButton("&Add Files…"),
            QPushButton("Add &Directory…"),
        )
        self.clear_button, self.browse_button = QPushButton("C&lear"), QPushButton("&Choose…")
        self.start_button, self.stop_button = QPushButton("&Start"), QPushButton("S&top")
        self.start_button.setProperty("primary", True)
        self.recursive = QCheckBox("Include subdirectories")
        self.skip = create_checkbox(
            "Skip results that exist already", "Uncheck it to replace them.", checked=True
        )
        self.strip_location = create_strip_location_checkbox()
        self.recipe = create_combo_box("What to do to each image.")
        self.directory_edit = QLineEdit(
            placeholderText="Beside each image", clearButtonEnabled=True
        )
        self.pattern = QLineEdit(placeholderText=f"Automatic. Example: {NAME_PLACEHOLDER}-clean")
        self.format = create_combo_box("The format of the results.")
        self.format.addItem("Same as each input (TIFF for read-only formats)", None)
        for format in WRITABLE_FORMATS:
            self.format.addItem(format.name, format.extensions[0])
        self.quality = Slider(
            "JPEG and AVIF quality", 1, 100, "Higher keeps more detail.", value=DEFAULT_QUALITY
        )
        self.format.currentIndexChanged.connect(
            lambda: self.quality.setEnabled(self.format.currentData() in _QUALITY_EXTENSIONS)
        )
        self.queue = QTreeWidget()
        self.queue.setRootIsDecorated(False)
        self.queue.setUniformRowHeights(True)
        self.queue.setAccessibleName("Queue")
        self.queue.setHeaderLabels(["Image", "Result", "Status"])
        self.queue.header().setSectionResizeMode(QHeaderView.ResizeMode.Interactive)
        self.queue.header().setDefaultSectionSize(220)
        self.queue.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.summary = create_note()
        self.progress = QProgressBar(textVisible=False, maximum=1000)
        self._rows: dict[Task, QTreeWidgetItem] = {}

        form = QFormLayout(horizontalSpacing=16)
        form.addRow("Do", self.recipe)
        form.addRow("Save in", create_row(self.directory_edit, self.browse_button))
        form.addRow("Name as", self.pattern)
        form.addRow("Format", self.format)
        self.options = QWidget()
        self.options.setLayout(
            create_column(
                create_row(
                    self.add_files_button,
                    self.add_directory_button,
                    self.clear_button,
                    None,
                    self.recursive,
                ),
                form,
                create_row(create_column(self.skip, self.strip_location), self.quality, spacing=40),
            )
        )
        bottom = create_row(self.summary, self.stop_button, self.start_button)
        bottom.setStretch(0, 1)
        self.setLayout(create_column(self.options, self.queue, self.progress, bottom, margin=14))
        for button in self.findChildren(QPushButton):
            button.setAutoDefault(False)

    @called_by_qt
    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if get_local_paths(event.mimeData()):
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    @called_by_qt
    def dropEvent(self, event: QDropEvent) -> None:
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        self.paths_dropped.emit(get_local_paths(event.mimeData()))

    def get_output_directory(self) -> Path | None:
        return (
            Path(self.directory_edit.text()).expanduser()
            if self.directory_edit.text().strip()
            else None
        )

    def get_quality(self) -> int | None:
        """Return None for a format that is lossless by default, and for the default quality."""
        quality = round(self.quality.get_value())
        is_used = self.format.currentData() in _QUALITY_EXTENSIONS
        return quality if is_used and quality != DEFAULT_QUALITY else None

    def show_tasks(self, tasks: list[Task]) -> None:
        self.queue.clear()
        self._rows = {}
        omissions = tasks.omissions if isinstance(tasks, TaskList) else []
        for task in (*(report.task for report in omissions), *tasks):
            target_name = "" if task.target == task.source else task.target.name
            item = QTreeWidgetItem(self.queue, [task.source.name, target_name, "Waiting"])
            for column_index, path in enumerate(task):
                item.setToolTip(column_index, format_tooltip(str(path)))
            self._rows[task] = item
        for report in omissions:
            self.show_report(report)
        self.progress.setValue(0)

    def show_report(self, report: TaskReport) -> None:
        item = self._rows[report.task]
        if report.status == "running":
            text = f"{report.progress:.0%}"
        else:
            has_cause = report.is_unverified or report.task.source == report.task.target
            text = (
                report.message if report.status == "failed" or has_cause else report.status.title()
            )
            text += f". {report.message}" if report.status == "done" and report.message else ""
        if item.data(2, Qt.ItemDataRole.UserRole) != report.status:
            item.setData(2, Qt.ItemDataRole.UserRole, report.status)
            item.setIcon(2, create_icon(*_ICONS[report.status]))
            item.setToolTip(2, format_tooltip(report.message) if report.message else "")
            self.queue.scrollToItem(item)
        item.setText(2, text)

    def show_stopped(self) -> None:
        for item in self._rows.values():
            if item.data(2, Qt.ItemDataRole.UserRole) == "running":
                item.setText(2, "Stopped")
                item.setIcon(2, create_icon("stop"))
