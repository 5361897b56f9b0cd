"""The accuracy of angles, and the speed of the inspection views.

python benchmarks/inspection.py [accuracy] [views] [smoothing] [plots] [--orientation FOLDER]

FOLDER contains collagen.tif and its OrientationJ maps. The GUI benchmarks need a display, or
QT_QPA_PLATFORM=offscreen.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from PySide6.QtCore import QEvent, QObject, QPointF
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QApplication
from window import BenchmarkDriver, write_noisy_photo

import srf_studio as srf
from srf_studio.gui.inspect.orientation_view import OrientationView
from srf_studio.gui.inspect.refresher import Refresher
from srf_studio.gui.inspect.smoothing_view import SmoothingView
from srf_studio.gui.inspect.state import InspectionState

PARTS = ("accuracy", "views", "smoothing", "plots")


def compute_angle_error(first, second):
    return np.abs((first - second + 90) % 180 - 90)


def benchmark_accuracy(directory):
    y, x = np.mgrid[:64, :64]
    max_error = 0
    for period in (4, 6, 8, 16, 32):
        for angle in np.arange(-90, 90, 0.5):
            normal_distance = x * np.sin(np.radians(angle)) + y * np.cos(np.radians(angle))
            measured_angle = srf.orientation(np.sin(2 * np.pi * normal_distance / period)).angle
            max_error = max(max_error, compute_angle_error(measured_angle, angle).max())
    print(f"Gratings, worst pixel at any angle and period: {max_error:.3f}°")
    if directory is not None:
        reference_angles, coherence = (
            srf.read(directory / f"collagen-{name}.tif").pixels
            for name in ("orientation", "coherency")
        )
        for gradient in ("smoothed", "spline"):
            maps = srf.orientation(srf.read(directory / "collagen.tif"), gradient=gradient)
            angle_errors = compute_angle_error(maps.angle, reference_angles)[coherence > 0.5]
            coherence_errors = np.abs(maps.coherence - coherence)
            print(
                f"Collagen, {gradient} gradient, median and maximum difference from OrientationJ:"
                f" angle {np.median(angle_errors):.4f}°, {angle_errors.max():.4f}°;"
                f" coherence {np.median(coherence_errors):.5f}, {coherence_errors.max():.5f}"
            )


def wait_until_idle(driver):
    refreshers = driver.window.findChildren(Refresher)
    driver.wait_until(
        lambda: driver.window.jobs.idle and all(refresher.idle for refresher in refreshers)
    )


def create_driver_with_image(height, width):
    driver = BenchmarkDriver()
    driver.window.resize(1440, 900)
    with tempfile.TemporaryDirectory() as directory:
        driver.open_file(write_noisy_photo(Path(directory), width, height))
    wait_until_idle(driver)
    return driver


def measure_redraw_seconds(driver, change):
    """Return the seconds from calling `change` until the map has been painted."""
    refreshers = driver.window.findChildren(Refresher)
    seconds = driver.time_action(change, lambda: all(refresher.idle for refresher in refreshers))
    wait_until_idle(driver)
    return seconds


class PaintTimeRecorder(QObject):
    """An event filter that records the time of each paint event of `widget`."""

    def __init__(self, widget):
        super().__init__()
        self.times = [time.perf_counter()]
        widget.installEventFilter(self)

    def eventFilter(self, target, event):
        if event.type() == QEvent.Type.Paint:
            self.times.append(time.perf_counter())
        return False


def measure_panning(driver):
    canvas, frames = driver.canvas, PaintTimeRecorder(driver.canvas.viewport())
    while (elapsed := time.perf_counter() - frames.times[0]) < 1.5:
        phase = 4 * elapsed
        canvas.set_view_center(
            canvas.center + QPointF(np.cos(phase), np.sin(phase)) * (8 / canvas.zoom)
        )
        QApplication.processEvents()
    frame_intervals = np.diff(frames.times)
    wait_until_idle(driver)
    return (
        f"{1 / frame_intervals.mean():.0f} frames a second (slowest "
        f"frame {1000 * frame_intervals.max():.0f} ms)"
    )


def benchmark_views():
    window = (driver := create_driver_with_image(4000, 6000)).window
    inspection = window.findChild(InspectionState)
    for name in ("Orientation", "Steered"):
        window.show_view(name)
        wait_until_idle(driver)
    for zoom_label, zoom in (("fitted", None), ("at 25%", 0.25), ("at 100%", 1)):
        for name in ("Orientation", "Steered"):
            window.show_view("Image")
            window.canvas.set_zoom(zoom) if zoom else window.canvas.fit_to_viewport()
            open_times_ms = []
            for _ in range(3):
                window.show_view("Image")
                wait_until_idle(driver)
                open_times_ms.append(
                    1000 * measure_redraw_seconds(driver, partial(window.show_view, name))
                )
            changes = [partial(inspection.set_rho, rho) for rho in (2, 4, 8, 16, 32, 1)]
            slowest = max(1000 * measure_redraw_seconds(driver, change) for change in changes)
            print(
                f"24 MP {zoom_label}, {name}: view {max(open_times_ms):.0f} ms, "
                f"ρ {slowest:.0f} ms (slowest)"
            )
            if zoom and name == "Orientation":
                for glyph in ("Ellipses", "Lines"):
                    window.findChild(OrientationView).glyph_combo.setCurrentText(glyph)
                    print(f"  panning with {glyph.lower()}: {measure_panning(driver)}")
    window.close()


def benchmark_smoothing():
    window = (driver := create_driver_with_image(4000, 6000)).window
    overlay = window.findChild(SmoothingView).overlay
    for zoom_label, zoom in (("warming up", 2), ("fitted", None), ("at 100%", 1)):
        window.show_view("Image")
        window.canvas.set_zoom(zoom) if zoom else window.canvas.fit_to_viewport()
        wait_until_idle(driver)
        started = time.perf_counter()
        window.show_view("Smoothing")
        driver.wait_until(lambda: overlay.images)
        window.repaint()
        center_seconds = time.perf_counter() - started
        wait_until_idle(driver)
        total_seconds = time.perf_counter() - started
        print(
            f"24 MP {zoom_label}, Smoothing: {center_seconds:.3f} s for the middle, "
            f"{total_seconds:.2f} for all"
        )
    window.close()


def measure_run(driver, live):
    """Return the run time and plot update count. `live` shows the map, probe and marginals."""
    window = driver.window
    inspection, tabs = window.findChild(InspectionState), window.areas.plots
    window.show_view("Orientation" if live else "Image")
    window.show_panel("Measure" if live else "Edit")
    tabs.setCurrentIndex(
        [tabs.tabText(i) for i in range(tabs.count())].index("Marginals" if live else "Noise")
    )
    inspection.set_regions([], None)
    if live:
        inspection.add_region(window.workspace.view.preview_region.value)
    wait_until_idle(driver)
    end_times, drawn = [], set()
    window.workspace.runs.ended.connect(
        record_end_time := lambda: end_times.append(time.perf_counter())
    )
    started = time.perf_counter()
    window.findChild(QAction, "denoise").trigger()
    pane = tabs.currentWidget()
    driver.wait_until(lambda: drawn.add(tuple(pane.charts)) or end_times)
    window.workspace.runs.ended.disconnect(record_end_time)
    window.show_view("Image")
    window.show_panel("Edit")
    wait_until_idle(driver)
    window.findChild(QAction, "undo").trigger()
    wait_until_idle(driver)
    return end_times[0] - started, len(drawn) - 1


def benchmark_plots():
    for size, settings in (
        ((512, 512), {"method": "srf", "quality": "best"}),
        ((1500, 2400), {"method": "adaptive", "quality": "fast"}),
    ):
        window = (driver := create_driver_with_image(*size)).window
        window.show_panel("Edit")
        window.workspace.parameters.change_values("denoise", **settings)
        measure_run(driver, True)
        runs = [(measure_run(driver, False)[0], *measure_run(driver, True)) for _ in range(5)]
        baseline_seconds, live, updates = map(median, zip(*runs, strict=True))
        print(
            f"{size[1]} × {size[0]}, {settings['method']}: {baseline_seconds:.2f} s with no plot, "
            f"{live:.2f} s live ({live / baseline_seconds - 1:+.0%}, "
            f"{updates} updates of the histograms)"
        )
        window.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--orientation", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    parts = dict(
        zip(
            PARTS,
            (
                partial(benchmark_accuracy, arguments.orientation),
                benchmark_views,
                benchmark_smoothing,
                benchmark_plots,
            ),
            strict=True,
        )
    )
    for name in arguments.parts or PARTS:
        parts[name]()


if __name__ == "__main__":
    main()
