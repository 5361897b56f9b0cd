"""Measure the window's latency: python benchmarks/window.py [PART]... (--help lists the parts).

It drives a real 1920×1080 window in its own event loop. Without a display, set
QT_QPA_PLATFORM=offscreen. A latency ends when the canvas has painted the result.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import psutil
from PySide6.QtCore import QEvent, QEventLoop, QPointF, Qt, QTimer
from PySide6.QtGui import QAction, QMouseEvent
from PySide6.QtWidgets import QApplication, QWidget

import srf_studio as srf
from srf_studio.gui import create_window
from srf_studio.gui.application import warm_up
from srf_studio.gui.controllers import layouts
from srf_studio.gui.controllers.opening import OpenController
from srf_studio.resources import get_resource_path

TIMEOUT_SECONDS = 300

# Prints a line once the window has been painted and has processed one further event.
_STARTUP_SCRIPT = """
import sys
from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtWidgets import QApplication
from srf_studio.cli import main

class PaintFilter(QObject):
    def eventFilter(self, target, event):
        if event.type() == QEvent.Type.Paint:
            QTimer.singleShot(0, lambda: print("usable", flush=True))
        return False

def run(application):
    (window,) = (w for w in application.topLevelWidgets() if w.isVisible())
    window.areas.pages.currentWidget().installEventFilter(PaintFilter(window))
    return loop()

loop, QApplication.exec = QApplication.exec, run
main([])
"""


def print_timings(description: str, seconds: list[float]) -> None:
    median, worst = 1000 * statistics.median(seconds), 1000 * max(seconds)
    print(f"{description:58} median {median:7.0f} ms   worst {worst:7.0f} ms", flush=True)


def write_noisy_photo(directory: Path, width: int, height: int, scale: float = 1) -> Path:
    """Write a bundled sample, resized and with Gaussian noise, and return its path."""
    width, height = round(scale * width), round(scale * height)
    pixels = cv2.resize(srf.read(get_resource_path("samples", "cat.png")).pixels, (width, height))
    noise = np.random.default_rng(0).normal(0, 8, (500, width, 3)).astype(np.int16)
    for top in range(0, height, len(noise)):
        strip = pixels[top : top + len(noise)]
        strip[:] = (strip + noise[: len(strip)]).clip(0, 255)
    srf.write(path := directory / f"{width}.bmp", pixels)
    return path


def time_until_painted(action: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    action()
    QApplication.processEvents()
    return time.perf_counter() - start_time


class BenchmarkDriver:
    def __init__(self) -> None:
        self.window = create_window()
        # With its plots this layout is the slower one, and it starts no preview of its own.
        self.window.workspace.view.layout.set_value("Inspect")
        self.window.close_guards.clear()
        self.window.resize(1920, 1080)
        self.window.show()
        self.canvas, self.workspace = self.window.canvas, self.window.workspace
        self.opening = self.window.findChild(OpenController)
        self._loop, self._poll_timer = QEventLoop(), QTimer(interval=2)
        self._poll_timer.timeout.connect(self._on_timer)
        self._condition: Callable[[], bool] = bool
        self._deadline = 0.0
        self._last_tick, self._gaps = 0.0, [0.0]
        warm_up(self.window)
        self.run_event_loop()

    def _on_timer(self) -> None:
        now = time.perf_counter()
        self._gaps.append(now - self._last_tick)
        self._last_tick = now
        if self._condition():
            self._loop.quit()
        elif now > self._deadline:
            self._loop.exit(1)

    def wait_until(self, condition: Callable[[], bool]) -> None:
        self._condition, self._deadline = condition, time.perf_counter() + TIMEOUT_SECONDS
        self._poll_timer.start()
        if self._loop.exec():
            raise TimeoutError(f"The window did not respond within {TIMEOUT_SECONDS} s.")

    def run_event_loop(self, seconds: float = 0) -> None:
        end = time.perf_counter() + seconds
        self.wait_until(lambda: time.perf_counter() > end if seconds else self.window.jobs.idle)

    def time_action(
        self, action: Callable[[], object], done: Callable[[], bool] | None = None
    ) -> float:
        start_time = time.perf_counter()
        action()
        self.wait_until(done or (lambda: not self.window.jobs.main_runner.busy))
        QApplication.processEvents()
        if self.canvas.is_refining:
            self.wait_until(lambda: not self.canvas.is_refining)
            QApplication.processEvents()
        return time.perf_counter() - start_time

    @contextmanager
    def measure_event_loop_gaps(self, description: str) -> Iterator[None]:
        self._last_tick, self._gaps = time.perf_counter(), []
        yield
        print_timings(f"Event loop gaps: {description}", self._gaps)

    def get_action_trigger(self, name: str) -> Callable[[], None]:
        return self.window.findChild(QAction, name).trigger

    def find_widget(self, name: str) -> QWidget:
        return self.window.findChild(QWidget, name)

    def mark_saved(self) -> None:
        """Prevent the prompt for unsaved changes."""
        if (document := self.workspace.image.document) is not None:
            document.mark_saved(document.state)

    def open_file(self, path: Path) -> float:
        """Open `path` without the automatic preview, whose results later timings would reuse."""
        self.mark_saved()
        with patch.object(layouts, "read_setting", return_value=False):
            return self.time_action(lambda: self.opening.open_path(path))

    def send_mouse_event(self, kind: QEvent.Type, x: float, y: float) -> None:
        position, left = (
            self.canvas.viewportTransform().map(QPointF(x, y)),
            Qt.MouseButton.LeftButton,
        )
        event = QMouseEvent(kind, position, position, left, left, Qt.KeyboardModifier.NoModifier)
        QApplication.sendEvent(self.canvas.viewport(), event)

    def drag_mouse(self, points: np.ndarray) -> list[float]:
        """Drag through `points` without releasing; return each move's paint latency in seconds."""
        self.send_mouse_event(QEvent.Type.MouseButtonPress, *points[0])
        self._end = points[-1]
        return [
            time_until_painted(partial(self.send_mouse_event, QEvent.Type.MouseMove, *point))
            for point in points
        ]

    def release_mouse(self) -> float:
        return self.time_action(
            lambda: self.send_mouse_event(QEvent.Type.MouseButtonRelease, *self._end)
        )


def measure_startup_seconds() -> float:
    start_time = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-c", _STARTUP_SCRIPT], stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.kill()
        return time.perf_counter() - start_time


def benchmark_startup(directory: Path, scale: float) -> None:
    print_timings("Start, to a usable window", [measure_startup_seconds() for _ in range(6)][1:])


def benchmark_denoise(directory: Path, scale: float) -> None:
    driver, path = BenchmarkDriver(), write_noisy_photo(directory, 6000, 4000, scale)
    previews = []
    driver.workspace.runs.ended.connect(lambda completed: completed and previews.append(None))

    def time_strength_change(percent: float) -> float:
        count, slider = len(previews), driver.find_widget("denoise_strength").spin_box
        return driver.time_action(lambda: slider.setValue(percent), lambda: len(previews) > count)

    with driver.measure_event_loop_gaps("opening 24 MP"):
        print_timings("Open a 24 MP file", [driver.open_file(path)])
        driver.run_event_loop(1)
    for method in ("adaptive", "srf"):
        driver.workspace.parameters.change_values("denoise", method=method, strength=0.9)
        driver.run_event_loop()
        with driver.measure_event_loop_gaps(f"{method} previews"):
            for description, low, pause in (
                ("strength below 100%", 50, 0.2),
                ("strength above 100%, a new solve", 110, 0.2),
                ("a new solve while the rest fills in", 130, 0.9),
            ):
                seconds = []
                for step in range(5):
                    driver.run_event_loop(pause)
                    seconds.append(time_strength_change(low + step))
                print_timings(f"{method}: loupe, {description}", seconds)
        with driver.measure_event_loop_gaps(f"{method} runs, cancelled"):
            response_seconds, termination_seconds = [], []
            for delay in (0.05, 0.3, 0.6, 1.0):
                driver.get_action_trigger("denoise")()
                driver.run_event_loop(delay)
                response_seconds.append(driver.time_action(driver.get_action_trigger("cancel")))
                termination_seconds.append(
                    response_seconds[-1]
                    + driver.time_action(bool, lambda: driver.window.jobs.main_runner.idle)
                )
        print_timings(f"{method}: cancel, image back", response_seconds)
        print_timings(f"{method}: cancel, threads ended", termination_seconds)
    driver.workspace.parameters.change_values("denoise", method="adaptive", strength=1)
    with driver.measure_event_loop_gaps("apply, undo, redo"):
        for name in ("denoise", "undo", "redo"):
            print_timings(
                f"{name.title()} 24 MP", [driver.time_action(driver.get_action_trigger(name))]
            )
    driver.canvas.set_zoom(1)
    driver.run_event_loop(0.2)
    shifts = [QPointF(1000 + 30 * step, 1000 + 15 * step) for step in range(100)]
    print_timings(
        "Pan at 100%, a frame",
        [time_until_painted(partial(driver.canvas.set_view_center, s)) for s in shifts][1:],
    )
    driver.window.close()


def benchmark_history(directory: Path, scale: float) -> None:
    """Time from editing the first of five steps until its 512×512 preview is painted."""
    driver = BenchmarkDriver()
    driver.open_file(write_noisy_photo(directory, 6000, 4000, scale))
    workspace, previews = driver.workspace, []
    driver.time_action(driver.get_action_trigger("denoise"))
    driver.get_action_trigger("brush")()
    driver.find_widget("heal").setChecked(True)
    for left in (2900, 3100):
        driver.drag_mouse(np.array([(left, 1900), (left + 40, 2000)]) * scale)
        driver.release_mouse()
    rect = tuple(round(scale * edge) for edge in (50, 50, 3950, 5950))
    for name, values in (("crop", {"rect": rect}), ("levels", {"gamma": 1.2})):
        workspace.parameters.change_values(name, **values)
        driver.time_action(driver.get_action_trigger(name))
    driver.run_event_loop()
    workspace.steps.select_node(workspace.image.nodes[0].id)
    workspace.runs.stepped.connect(previews.append)
    slider = driver.find_widget("denoise_strength").spin_box
    for description, low in (("strength below 100%", 50), ("a new solve", 110)):
        seconds, cpu_seconds = [], []
        for step in range(5):
            previews.clear()
            start_cpu_time = time.process_time()
            change = partial(slider.setValue, low + step)
            seconds.append(driver.time_action(change, lambda: bool(previews)))
            cpu_seconds.append(time.process_time() - start_cpu_time)
            assert previews[0].region.shape == (512, 512)
            driver.run_event_loop(0.3)  # The next edit interrupts the replay.
        print_timings(f"Edit step 1 of 5 on 24 MP, {description}", seconds)
        print_timings("  CPU time of all threads", cpu_seconds)
    driver.window.close()


def benchmark_inpaint(directory: Path, scale: float) -> None:
    driver = BenchmarkDriver()
    driver.open_file(write_noisy_photo(directory, 8660, 5774, scale))
    driver.get_action_trigger("brush")()
    driver.run_event_loop(1)
    angles = np.linspace(0, 2 * np.pi, 120)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    size = driver.find_widget("brush_size").spin_box
    for description, radius, width in (("whole image in view", 2500, 100), ("at 100%", 300, 30)):
        size.setValue(width)
        print_timings(
            f"Brush on 50 MP, {description}, a frame",
            driver.drag_mouse(((4330, 2887) + radius * circle) * scale),
        )
        print_timings("  releasing it", [driver.release_mouse()])
        print_timings("  undoing it", [driver.time_action(driver.get_action_trigger("undo"))])
        driver.canvas.set_zoom(1)
        driver.run_event_loop(0.3)
    driver.find_widget("heal").setChecked(True)
    size.setValue(8)
    seconds = []
    for offset in range(0, 320, 40):
        driver.drag_mouse(np.linspace((4150, 2700 + offset), (4450, 2800 + offset), 30) * scale)
        seconds.append(driver.release_mouse())
    print_timings("Heal a scratch of 8 × 316 pixels", seconds[1:])
    driver.get_action_trigger("rectangle")()
    seconds = []
    for left in range(3900, 4800, 220):
        driver.drag_mouse(np.array([(left, 2500), (left + 200, 2700)]) * scale)
        seconds.append(driver.release_mouse())
    print_timings("Heal a hole of 200 × 200 pixels", seconds[1:])
    driver.window.close()


def benchmark_removal(directory: Path, scale: float) -> None:
    driver, estimates = BenchmarkDriver(), []
    driver.open_file(write_noisy_photo(directory, 6000, 4000, scale))
    driver.workspace.display.pixels_changed.connect(estimates.append)
    trigger = driver.get_action_trigger

    def mark_region(tool: str, *points: tuple[int, int]) -> float:
        trigger(tool)()
        driver.run_event_loop(0.5)
        driver.drag_mouse(np.array(points) * scale)
        return driver.release_mouse()

    with driver.measure_event_loop_gaps("marking and removing"):
        for description, tool, points in (
            ("Mark a wire across 24 MP, with its halo", "brush", [(0, 500), (6000, 2500)]),
            ("Select an object of 1200 × 600", "select_object", [(2400, 1700), (3600, 2300)]),
        ):
            print_timings(description, [mark_region(tool, *points)])
            driver.time_action(trigger("undo"))
        first_seconds, total_seconds = [], []
        mark_region("rectangle", (2400, 1700), (3600, 2300))
        for _ in range(3):
            estimates.clear()
            first_seconds.append(driver.time_action(trigger("inpaint"), lambda: bool(estimates)))
            total_seconds.append(first_seconds[-1] + driver.time_action(bool))
            driver.time_action(trigger("undo"))
    print_timings("Remove 1200 × 600 from 24 MP, first estimate", first_seconds)
    print_timings("  the result", total_seconds)
    driver.window.close()


def benchmark_resource_leaks(directory: Path, scale: float) -> None:
    driver, path, process = (
        BenchmarkDriver(),
        write_noisy_photo(directory, 320, 240),
        psutil.Process(),
    )
    round_count = round(200 * scale**2)
    for iteration in range(1, round_count + 1):
        driver.open_file(path)
        driver.time_action(driver.get_action_trigger("denoise"))
        driver.get_action_trigger("denoise")()
        driver.time_action(driver.get_action_trigger("cancel"))
        driver.get_action_trigger("brush")()
        driver.drag_mouse(np.array([(50, 50), (200, 150)]))
        driver.release_mouse()
        for name in ("undo", "undo", "close"):
            driver.mark_saved()
            driver.time_action(driver.get_action_trigger(name))
        driver.run_event_loop()
        if iteration in (20, 50, 100, 150, round_count):
            megabytes, threads = process.memory_info().rss / 2**20, process.num_threads()
            print(f"After {iteration:3} rounds: {megabytes:.0f} MB, {threads} threads", flush=True)
    driver.window.close()


def main() -> None:
    benchmarks = {
        "start": benchmark_startup,
        "denoise": benchmark_denoise,
        "history": benchmark_history,
        "repair": benchmark_inpaint,
        "remove": benchmark_removal,
        "rounds": benchmark_resource_leaks,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(benchmarks), default=list(benchmarks))
    parser.add_argument(
        "--scale", type=float, default=1, help="a factor on all image sides, for a quick check"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        os.environ["XDG_CONFIG_HOME"] = os.environ["XDG_STATE_HOME"] = directory
        for name in arguments.parts:
            benchmarks[name](Path(directory), arguments.scale)


if __name__ == "__main__":
    main()
