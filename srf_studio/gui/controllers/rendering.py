"""Rendering of the document's steps in the main job, with progress on the canvas."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from srf_studio.core.picture import Frame, Picture
from srf_studio.document.document import DirtyRegions, Document
from srf_studio.gui.canvas.warping import has_same_geometry
from srf_studio.gui.controllers.frames import FrameController, StepOutput
from srf_studio.gui.rendered_fills import RenderedFills, is_fill
from srf_studio.gui.state.runs import Run
from srf_studio.gui.step_preview import PREVIEW_TIMEOUT_SECONDS, render_step_preview
from srf_studio.gui.window import MainWindow
from srf_studio.pipeline.node import Node
from srf_studio.restore.progress import (
    ProgressGenerator,
    ProgressUpdate,
    create_heartbeat,
    run_to_completion,
)

_MIN_DELAYED_REPLAY_VALUES = 6_000_000
_REPLAY_DELAY_POLL_COUNT, _REPLAY_DELAY_POLL_SECONDS = 10, 0.015


class RenderRequest(NamedTuple):
    node_id: str = ""
    """The added or changed step, whose preview region is rendered first."""
    is_new_step: bool = False
    """A new step is not interrupted by other edits."""
    yield_iterations: bool = False
    on_finished: Callable[[], object] = lambda: None
    """Called after success, failure or cancellation."""


REPLAY = RenderRequest()


class _Target(NamedTuple):
    """The steps behind the displayed images."""

    baseline_nodes: tuple[Node, ...] = ()
    partial_nodes: tuple[Node, ...] | None = None
    """None if the canvas displays the result of all steps."""


class _Result(NamedTuple):
    baseline: StepOutput
    output: StepOutput
    changes: DirtyRegions | None
    """None if any pixel may differ from the displayed one."""
    revision: str


def _find_preview_index(
    document: Document, nodes: Sequence[Node], edited_index: int | None
) -> int | None:
    """Return the first step of a replay that can be rendered in the preview region alone."""
    enabled_indices = [index for index, node in enumerate(nodes) if node.enabled]
    pending_indices = enabled_indices[len(document.cache.find_results(nodes)) - 1 :]
    if not pending_indices and edited_index in enabled_indices:
        pending_indices = [edited_index]  # Moving a large image to a cached result is slow too.
    return next((index for index in pending_indices if not is_fill(nodes[index])), None)


def _get_render_inputs(document: Document) -> object:
    return document.state, document.file_digests


def _delay_replay(document: Document, frame: Frame) -> ProgressGenerator[None]:
    """Leave the cores to the painting of the preview, and to the next change of a slider drag."""
    if document.picture.pixels.size > _MIN_DELAYED_REPLAY_VALUES:
        for _ in range(_REPLAY_DELAY_POLL_COUNT):
            time.sleep(_REPLAY_DELAY_POLL_SECONDS)
            yield create_heartbeat(0, 1, document.picture, frame)


class RenderController(QObject):
    stopped = Signal(bool)
    """Emitted with True if the user cancelled a render, and with False if it failed."""

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window, self._workspace = window, window.workspace
        self._image, self._runner = window.workspace.image, window.jobs.main_runner
        self._frames = FrameController(window.workspace)
        self._requests: list[RenderRequest] = []
        self._is_rendering = self._is_interrupt_requested = False
        self._preview_deadline = 0.0
        self._displayed_target, self._displayed_revision = _Target(), ""
        self._stopped_inputs: object = None
        """The inputs of a failed or cancelled render, which must not restart by itself."""
        self._image.frame_changed.connect(self._on_frame_changed)
        self._image.document_closing.connect(self._reset_state)

    @property
    def has_new_step(self) -> bool:
        return any(request.is_new_step for request in self._requests)

    @property
    def is_replaying(self) -> bool:
        return self._is_rendering and not self.has_new_step

    @property
    def is_stale(self) -> bool:
        """Whether the canvas does not display the document's current steps."""
        document = self._image.document
        if document is None or self._requests:
            return document is not None
        return not (
            _get_render_inputs(document) == self._stopped_inputs or self._is_displayed(document)
        )

    def add_request(self, request: RenderRequest) -> None:
        self._requests.append(request)

    def show_document(self) -> None:
        """Display a document that was just opened."""
        if (document := self._image.document) is None:
            self._image.picture_changed.emit()
            return
        self._displayed_revision = document.revision
        self._frames.show_outputs(
            StepOutput(document.original, document.get_input_spec(0)),
            # An autosave may lack the results of its last steps, which may change the geometry.
            StepOutput(document.picture, document.cache.head.spec),
        )

    def interrupt_replay(self) -> None:
        """Stop a replay, but let a fast preview finish, so that a slider drag shows results."""
        if self.is_replaying:
            self._is_interrupt_requested = True
            if time.perf_counter() > self._preview_deadline:
                self._runner.cancel_job()

    def start_render(self) -> None:
        workspace, document, target = self._workspace, self._image.document, self._get_target()
        assert document is not None
        request, frame = (self._requests or [REPLAY])[-1], self._image.frame
        if self._is_displayed(document) and not request.is_new_step:
            self._restore_display()
            self._finish_requests()
            return
        workspace.runs.discard_run()
        index, step_count = (
            self._image.find_node_index(request.node_id),
            workspace.steps.displayed_step_count,
        )
        is_synchronous = target == self._displayed_target and not request.is_new_step
        if is_synchronous and self._runner.idle and document.is_render_fast():
            self._show_result(
                target,
                run_to_completion(self._render_steps(document, target, document.render_picture())),
            )
            return
        workspace.display.show_geometry(document.get_input_spec(step_count))
        region, preview_function = workspace.view.preview_region.value, None
        nodes = document.nodes[:step_count]
        if index is not None and index < step_count and (node := nodes[index]).enabled:
            mask_layer = document.get_node_mask(index, frame)
            workspace.runs.begin_run(Run(node, frame, region, mask_layer=mask_layer))
        if not request.is_new_step:
            preview_index = _find_preview_index(document, nodes, index)
            if preview_index is not None:
                preview_function = partial(
                    render_step_preview, document, nodes, preview_index, region, frame
                )
        updates = document.render_picture(
            frame,
            region if target.partial_nodes is None else None,
            yield_iterations=request.yield_iterations,
        )
        visible_indices = self._find_visible_indices(step_count)
        updates = RenderedFills(document, nodes, frame).blend_into_updates(updates, visible_indices)
        render_steps = self._render_steps(document, target, updates)

        def render_preview_and_steps() -> ProgressGenerator[_Result]:
            if preview_function is not None:
                yield from preview_function()
                yield from _delay_replay(document, frame)
            return (yield from render_steps)

        self._is_rendering, self._is_interrupt_requested = True, False
        self._preview_deadline = (
            0 if preview_function is None else time.perf_counter() + PREVIEW_TIMEOUT_SECONDS
        )
        self._runner.start_job(
            render_preview_and_steps,
            on_progress=partial(self._show_progress, visible_indices),
            on_done=partial(self._show_result, target),
            on_failed=self._on_stopped,
            on_cancelled=self._on_stopped,
            label=document.nodes[-1].title if request.is_new_step else "Updating",
        )

    def _get_target(self) -> _Target:
        nodes, step_count = self._image.nodes, self._workspace.steps.displayed_step_count
        baseline_index = self._image.find_node_index(self._image.baseline_node_id)
        return _Target(
            () if baseline_index is None else nodes[: min(baseline_index + 1, step_count)],
            None if step_count == len(nodes) else nodes[:step_count],
        )

    def _is_displayed(self, document: Document) -> bool:
        return (
            document.is_rendered
            and document.revision == self._displayed_revision
            and self._get_target() == self._displayed_target
        )

    def _render_steps(
        self, document: Document, target: _Target, updates: ProgressGenerator[DirtyRegions]
    ) -> ProgressGenerator[_Result]:
        previous_target, previous_revision = self._displayed_target, self._displayed_revision
        previous_baseline, step_count = self._frames.baseline, len(document.nodes)

        def get_output(count: int, picture: Picture | None = None) -> StepOutput:
            return StepOutput(picture or document.get_input(count), document.get_input_spec(count))

        def render_document() -> ProgressGenerator[_Result]:
            is_incremental = document.revision == previous_revision
            changes = yield from updates
            is_baseline_current = target.baseline_nodes == previous_target.baseline_nodes
            baseline = previous_baseline if is_baseline_current else None
            baseline = baseline or get_output(len(target.baseline_nodes))
            if target.partial_nodes is not None:
                output, is_incremental = get_output(len(target.partial_nodes)), False
            else:
                output = get_output(step_count, document.picture)
                is_incremental &= previous_target.partial_nodes is None
            return _Result(baseline, output, changes if is_incremental else None, document.revision)

        return render_document()

    def _find_visible_indices(self, step_count: int) -> Sequence[int]:
        """Return the steps whose tiles are displayed: those that only local changes follow."""
        nodes, spec, indices = self._image.nodes, self._workspace.display.spec, []
        assert self._image.document is not None
        assert spec is not None
        for index in reversed(range(step_count)):
            if has_same_geometry(self._image.document.get_input_spec(index + 1), spec):
                indices.append(index)
            node = nodes[index]
            if node.enabled and node.mask is None and not is_fill(node):
                break
        return indices

    def _show_progress(self, visible_indices: Sequence[int], update: ProgressUpdate) -> None:
        workspace = self._workspace
        is_preview = update.region.size > 0 and self._preview_deadline > 0
        if is_preview:
            self._preview_deadline = 0
        if update.region.size and update.frame == self._image.frame:
            run = workspace.runs.current
            if is_preview or update.node_index in visible_indices:
                workspace.display.show_estimate(update.region, update.estimate)
            is_iteration = update.energy is not None and self.has_new_step
            if (is_preview or is_iteration) and run is not None and run.frame == update.frame:
                workspace.runs.stepped.emit(update)
        if self._is_interrupt_requested:
            self.interrupt_replay()

    def _show_result(self, target: _Target, result: _Result) -> None:
        self._is_rendering, self._stopped_inputs = False, None
        self._displayed_target, self._displayed_revision = target, result.revision
        self._frames.show_outputs(result.baseline, result.output, result.changes)
        self._workspace.runs.end_run(completed=True)
        self._finish_requests()

    def _on_stopped(self, error: Exception | None = None) -> None:
        self._is_rendering = False
        if self._is_interrupt_requested and error is None:
            return
        document = self._image.document
        assert document is not None
        self._stopped_inputs = None if error is None else _get_render_inputs(document)
        self._workspace.runs.discard_run()
        self._workspace.display.discard_estimate()
        self.stopped.emit(error is None)
        if not document.is_rendered:  # Reverting the edits does not revert a changed file.
            self._stopped_inputs = _get_render_inputs(document)
        self._finish_requests()
        if error is not None:
            self._window.report_error(error)

    def _restore_display(self) -> None:
        """Remove the estimates of an interrupted replay whose edit was since undone."""
        if self._is_interrupt_requested:
            self._is_interrupt_requested = False
            self._workspace.runs.discard_run()
            self._workspace.display.discard_estimate()

    def _finish_requests(self) -> None:
        requests, self._requests = self._requests, []
        self._is_interrupt_requested = False
        for request in requests:
            request.on_finished()

    def _on_frame_changed(self) -> None:
        if not self._is_rendering:
            self._workspace.runs.discard_run()

    def _reset_state(self) -> None:
        self._requests, self._displayed_target, self._stopped_inputs = [], _Target(), None
        self._workspace.runs.discard_run()
