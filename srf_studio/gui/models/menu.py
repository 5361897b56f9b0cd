"""The Model menu: train, load, select, save and display models."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject

from srf_studio.fields.model_file import SUFFIX, ModelFile, load_model
from srf_studio.gui import dialogs
from srf_studio.gui.models.adaptation import AdaptationDialog
from srf_studio.gui.models.selection import (
    MODEL_FILTER,
    OPERATIONS_BY_MODEL_KIND,
    find_method_for_kind,
    get_model_kind,
)
from srf_studio.gui.models.summary import ModelSummaryDialog
from srf_studio.gui.models.training import TrainingDialog
from srf_studio.gui.settings_store import add_recent_file, get_recent_files
from srf_studio.gui.window import MainWindow
from srf_studio.resources import get_resource_path
from srf_studio.restore.channel_solver import create_channel_solver
from srf_studio.restore.measurements import StatisticsCache

if TYPE_CHECKING:
    from srf_studio.analysis.charts import Chart
    from srf_studio.core.arrays import Array

_LoadedModel = tuple[ModelFile, dict[str, "Array"], list["Chart"]]


def _load_and_summarize(read_model: Callable[[], ModelFile]) -> _LoadedModel:
    """Load a model with its filters and potential charts. This also validates its arrays."""
    from srf_studio.fields.model_summary import summarize_model
    from srf_studio.restore.inspection import create_potentials_chart

    model = read_model()
    filters, potentials = summarize_model(model)
    return model, filters, [create_potentials_chart("Potentials", potentials)] if potentials else []


class ModelMenu(QObject):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window, self._workspace = window, window.workspace
        self._runner = window.jobs.create_runner()
        self._training_dialog: TrainingDialog | None = None
        self._adaptation_dialog: AdaptationDialog | None = None
        add_model_action = partial(window.add_action, "Model")
        add_model_action(
            "&Show Model…", self._show_current_model, name="show_model", enabled=self._has_model
        )
        bundled_submenu = window.add_menu("Model", "Show &Bundled Model")
        for path in sorted(get_resource_path("models").glob(f"*{SUFFIX}")):
            bundled_submenu.addAction(
                path.stem, partial(self._show_model_summary, path.stem, partial(load_model, path))
            )
        self._model_submenu = window.add_menu("Model", "C&hoose Model")
        self._model_submenu.aboutToShow.connect(self._list_models)
        add_model_action("&Load Model…", self._prompt_and_load, name="load_model")
        add_model_action(
            "Save Model &As…", self._save_model, name="save_model", enabled=self._has_model
        )
        window.get_menu("Model").addSeparator()
        add_model_action("A&dapt to Your Noise…", self._open_adaptation_dialog, name="adapt")
        add_model_action("&Train…", self._open_training_dialog, name="train")
        window.get_menu("Model").addSeparator()

    def _get_current_model(self) -> tuple[Path | None, str | None, str]:
        """Return the path, kind and quality of the selected model."""
        settings = self._workspace.parameters.get_field_settings(
            self._workspace.steps.field_operation
        )
        return (
            settings.model if isinstance(settings.model, Path) else None,
            get_model_kind(settings.method, self._workspace.steps.field_operation),
            settings.quality,
        )

    def _create_model_reader(self) -> Callable[[], ModelFile]:
        """Return a job that loads the selected model, or the bundled one for the open image."""
        path, kind, quality = self._get_current_model()
        document, settings = self._workspace.image.document, self._workspace.parameters.denoise
        if document is None or path is not None or kind != "adaptive":
            return partial(load_model, path, kind, quality)
        index = self._workspace.steps.get_input_index("denoise")

        def read_model() -> ModelFile:
            cache = StatisticsCache(document.get_input(index))
            solver = create_channel_solver(cache, 0, settings, None)
            return load_model(None, kind, quality, solver.model_content if solver else "color")

        return read_model

    def _has_model(self) -> bool:
        return self._get_current_model()[1] is not None

    def _list_models(self) -> None:
        self._model_submenu.clear()
        entries: list[tuple[Path | None, str, Callable[[], object]]] = [
            (None, "Bundled", self._select_bundled_model),
            *(
                (path, path.name.replace("&", "&&"), partial(self.load_model_file, path))
                for path in get_recent_files("models")
            ),
        ]
        other_paths = {
            self._workspace.parameters.get_values(name)["model"]
            for name in chain(*OPERATIONS_BY_MODEL_KIND.values())
        } - {None}
        for path, text, slot in entries:
            action = self._model_submenu.addAction(text, slot)
            action.setCheckable(True)
            action.setChecked(path in other_paths or path == self._get_current_model()[0])

    def _select_bundled_model(self) -> None:
        for name in chain(*OPERATIONS_BY_MODEL_KIND.values()):
            self._workspace.parameters.change_values(name, model=None)
        self._workspace.parameters.change_values(self._workspace.steps.field_operation, model=None)

    def _prompt_and_load(self) -> None:
        if path := dialogs.prompt_open_path(self._window, "Load Model", MODEL_FILTER):
            self.load_model_file(path)

    def load_model_file(self, path: Path) -> None:
        self._runner.start_job(
            partial(_load_and_summarize, partial(load_model, path)),
            on_done=partial(self._select_model, path.absolute()),
        )

    def _select_model(self, path: Path, loaded_model: _LoadedModel) -> None:
        kind = loaded_model[0].kind
        if kind in OPERATIONS_BY_MODEL_KIND:
            for name in OPERATIONS_BY_MODEL_KIND[kind]:
                self._workspace.parameters.change_values(name, model=path)
        elif match := find_method_for_kind(kind, self._workspace.steps.field_operation):
            operation, method = match
            self._window.choose_operation(operation)
            settings = self._workspace.parameters.get_field_settings(operation).with_method(method)
            self._workspace.parameters.set_field_settings(settings.with_changes(model=path))
        else:
            self._window.report_error(
                f"{path.name} is a model for {kind}, which no method here uses."
            )
            return
        add_recent_file("models", path)
        self._window.show_status(f"Using {path.name}.")

    def _show_current_model(self) -> None:
        path, kind, _ = self._get_current_model()
        name = f"bundled {kind}" if path is None else path.name
        self._show_model_summary(name, self._create_model_reader())

    def _show_model_summary(self, name: str, read_model: Callable[[], ModelFile]) -> None:
        self._runner.start_job(
            partial(_load_and_summarize, read_model),
            on_done=lambda loaded_model: ModelSummaryDialog(
                self._window, name, *loaded_model
            ).show(),
        )

    def _save_model(self) -> None:
        kind, read_model = self._get_current_model()[1], self._create_model_reader()
        if target := dialogs.prompt_save_path(
            self._window, "Save Model As", f"{kind}{SUFFIX}", MODEL_FILTER
        ):
            self._runner.start_job(
                lambda: read_model().save(target),
                on_done=lambda _: self._window.show_status(f"Saved {target.name}."),
            )

    def _open_adaptation_dialog(self) -> None:
        if self._adaptation_dialog is None:
            self._adaptation_dialog = AdaptationDialog(self._window)
            self._adaptation_dialog.trained.connect(self.load_model_file)
        self._adaptation_dialog.show()
        self._adaptation_dialog.raise_()

    def _open_training_dialog(self) -> None:
        if self._training_dialog is None:
            self._training_dialog = TrainingDialog(self._window)
            self._training_dialog.trained.connect(self._on_training_finished)
        self._training_dialog.show()
        self._training_dialog.raise_()

    def _on_training_finished(self, path: Path) -> None:
        add_recent_file("models", path)
        self._window.show_status(
            f"Training has finished: {path.name} is under Model, Choose Model."
        )
