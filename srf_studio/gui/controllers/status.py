"""The status bar: the pixel value at the cursor, the image format and job progress."""

from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer
from PySide6.QtWidgets import QProgressBar

from srf_studio.core.arrays import Rect
from srf_studio.core.picture import CMYK, RGB, Picture
from srf_studio.gui.panels.widgets import create_label, format_tooltip
from srf_studio.gui.window import MainWindow
from srf_studio.restore.progress import ProgressUpdate


def describe_picture(picture: Picture) -> str:
    dtype, samples = picture.pixels.dtype, picture.samples
    kind = {"u": "", "i": " signed", "f": " float"}[dtype.kind]
    gray_channel_count = samples.count("grey")
    color_description = "gray" if gray_channel_count == 1 else f"× {gray_channel_count} channels"
    color_description = (
        "RGB" if samples[:3] == RGB else "CMYK" if samples[:4] == CMYK else color_description
    )
    alpha = " with alpha" if "alpha" in samples else ""
    planes = f", {len(picture.list_frames())} planes" if picture.stack_shape else ""
    height, width = picture.size
    return f"{width} × {height}, {dtype.itemsize * 8}-bit{kind} {color_description}{alpha}{planes}"


class CompilerNotice(QObject):
    def __init__(self, window: MainWindow, is_compiling: Callable[[], bool]) -> None:
        super().__init__(window)
        notice = create_label("Compiling for first use…  ", "note")
        notice.setToolTip(
            format_tooltip("Each method is compiled for this computer before its first use.")
        )
        window.statusBar().insertPermanentWidget(1, notice)
        notice.hide()
        timer = QTimer(self, interval=250)
        timer.timeout.connect(lambda: notice.setVisible(is_compiling()))
        timer.start()


class StatusBarController(QObject):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window, self._workspace, self._main_runner = (
            window,
            window.workspace,
            window.jobs.main_runner,
        )
        self._pixel_label, self._picture_label, self._activity_label = (
            create_label(name="pixel"),
            create_label(),
            create_label(name="doing"),
        )
        self._pixel_label.setMinimumWidth(1)
        self._pixel_label.setIndent(6)
        self._progress_bar = QProgressBar(textVisible=False)
        self._progress_bar.setObjectName("progress")
        self._progress_bar.setAccessibleName("Progress")
        self._progress_bar.setFixedWidth(160)
        self._progress_bar.hide()
        self._summary = ""
        status_bar = window.statusBar()
        status_bar.setSizeGripEnabled(False)
        status_bar.setFixedHeight(status_bar.fontMetrics().height() + 14)
        status_bar.setContentsMargins(0, 0, 8, 0)
        status_bar.addWidget(self._pixel_label, 1)
        for widget in (self._activity_label, self._progress_bar, self._picture_label):
            status_bar.addPermanentWidget(widget)
        self._readout_throttle_timer = QTimer(self, singleShot=True, interval=30)
        self._readout_throttle_timer.timeout.connect(self._show_pixel)
        self._workspace.view.cursor.changed.connect(self._schedule_readout)
        self._workspace.display.pixels_changed.connect(self._schedule_readout)
        self._workspace.image.picture_changed.connect(self._show_picture)
        window.canvas.moved.connect(self._show_zoom)
        self._main_runner.state_changed.connect(self._show_job)
        self._main_runner.progress_reported.connect(self._show_progress)

    def _schedule_readout(self) -> None:
        if not self._readout_throttle_timer.isActive():
            self._readout_throttle_timer.start()

    def _show_pixel(self) -> None:
        after, cursor = self._workspace.display.after, self._workspace.view.cursor.value
        self._pixel_label.clear()
        if after is None or cursor is None:
            return
        x, y = cursor
        if (pixel := Rect(y, x, y + 1, x + 1).intersect_with(after.bounds)).size:
            values = after.read_region(pixel).ravel().tolist()
            values_text = ", ".join(
                f"{v:.5g}" if isinstance(v, float) else str(v) for v in values[:8]
            )
            extra_readouts = (readout(x, y) for readout in self._window.pixel_readouts)
            self._pixel_label.setText(
                "    ".join([f"x {x}, y {y}", f"value {values_text}", *extra_readouts])
            )

    def _show_picture(self) -> None:
        picture = self._workspace.image.picture
        self._summary = "" if picture is None else describe_picture(picture)
        self._show_zoom()

    def _show_zoom(self) -> None:
        percent = 100 * self._window.canvas.zoom
        zoom = f"{percent:.0f}" if percent >= 10 else f"{percent:.1f}"
        self._picture_label.setText(f"    {self._summary}, {zoom}%" if self._summary else "")

    def _show_job(self) -> None:
        if self._main_runner.busy and self._progress_bar.isHidden():
            self._progress_bar.reset()
            self._progress_bar.setRange(0, 0)
        self._progress_bar.setVisible(self._main_runner.busy)
        self._activity_label.setText(self._format_activity() if self._main_runner.busy else "")

    def _format_activity(self) -> str:
        return self._main_runner.label + (" (paused)" if self._main_runner.paused else "")

    def _show_progress(self, update: object) -> None:
        completed_count, total_count = (
            getattr(update, "completed_count", 0),
            getattr(update, "total_count", 0),
        )
        has_progress = (
            not isinstance(update, ProgressUpdate)
            or update.region.size
            or completed_count > self._progress_bar.value()
        )
        if completed_count and has_progress:
            self._progress_bar.setRange(0, total_count)
            self._progress_bar.setValue(completed_count)
            iterating = isinstance(update, ProgressUpdate) and update.energy is not None
            progress_text = (
                f"iteration {completed_count} of {total_count}"
                if iterating
                else f"{completed_count / total_count:.0%}"
            )
            self._activity_label.setText(f"{self._format_activity()}: {progress_text}")
