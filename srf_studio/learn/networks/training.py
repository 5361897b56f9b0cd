"""The training loop of all networks: seeded, resumable and validated."""

import math
import time
from dataclasses import astuple, dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import torch

from srf_studio.core.errors import InvalidInputError
from srf_studio.core.threads import exhaust_generator
from srf_studio.fields.model_file import PAIRS_DESCRIPTION, ModelError, ModelFile, load_model
from srf_studio.learn.images import describe_provenance
from srf_studio.learn.networks.dataset import Dataset, load_dataset
from srf_studio.learn.networks.export import (
    export_graphs,
    export_weights,
    extract_weights,
    load_weights,
)
from srf_studio.learn.networks.quantization import add_quantized_graph
from srf_studio.learn.networks.task import TaskOptions, TrainingTask
from srf_studio.learn.networks.trainer import Trainer
from srf_studio.learn.training import TrainingGenerator, TrainingUpdate

_TASK_MODULES = {
    "adaptive": "denoising_task",
    "adaptive-inpaint": "inpainting_task",
    "defects": "defect_task",
    "wide-inpaint": "wide_hole_task",
    "raw": "raw_task",
    "stack": "stack_task",
    "detail": "detail_task",
    "blur": "blur_task",
}
_DEFAULT_MINUTES = 60.0
_FINE_TUNING_RATE = 0.4
_BATCH_NORM_FREEZE_RATE = 0.3
_WARM_UP_STEPS = 60
_CHECKPOINT_SECONDS = 120
_MAX_STEP_SECONDS = 3.0  # A longer step is assumed to include a pause.
_PROGRESS_TICKS = 1000
_CALIBRATION_EXAMPLE_COUNT = 24


@dataclass
class _Progress:
    steps: int = 0
    seconds: float = 0.0


def train_model(
    kind: str,
    directory: Path,
    output: Path,
    *,
    seed: int = 0,
    steps: int | None = None,
    minutes: float | None = None,
    start_from: Path | None = None,
    rate: float | None = None,
    pairs: Path | None = None,
    quality: str | None = None,
    domain: str | None = None,
    teacher: Path | None = None,
) -> TrainingGenerator:
    """Train until `steps` or `minutes` is reached, decaying the learning rate linearly to zero.

    A checkpoint is kept next to `output` until training ends; repeating the call resumes from it.
    """
    checkpoint = output.with_name(output.name + ".checkpoint")
    resumed = load_model(checkpoint, kind) if checkpoint.exists() else None
    parent = load_model(start_from, kind) if start_from else None
    initial_model = resumed or parent
    teacher_model = load_model(teacher, kind) if teacher else None
    options = TaskOptions(
        extract_weights(initial_model) if initial_model else None,
        quality,
        domain or (initial_model.card.get("Domain") if initial_model else None) or "all",
        extract_weights(teacher_model) if teacher_model else None,
    )
    dataset = yield from load_dataset(directory, pairs)
    torch.manual_seed(seed)
    task = _create_task(kind, dataset, options, [checkpoint if resumed else start_from, teacher])
    progress = _Progress()
    if resumed:
        progress = _Progress(
            int(resumed.arrays["progress"][0]), float(resumed.arrays["progress"][1])
        )
    if steps is None and minutes is None:
        minutes = _DEFAULT_MINUTES
    initial_rate = rate or (_FINE_TUNING_RATE if parent else 1)

    def get_completed_fraction() -> float:
        by_steps = progress.steps / steps if steps else 0
        return min(max(by_steps, progress.seconds / (60 * minutes) if minutes else 0), 1)

    def save_model(path: Path) -> float:
        loss = trainer.compute_validation_loss()
        recipe = (
            f"{progress.steps} steps of Muon in {progress.seconds / 60:.0f} minutes, on "
            f"{'a GPU' if torch.cuda.is_available() else 'a processor'}, "
            f"rate {initial_rate:g}, seed {seed}."
        )
        card = _build_model_card(
            task,
            dataset,
            directory,
            recipe,
            loss,
            {"Before that": parent, "Its teacher": teacher_model},
        )
        arrays = export_weights(task.network) | graphs | {"progress": np.array(astuple(progress))}
        model = ModelFile(kind, card, arrays)
        (_quantize_graphs(model, task) if path == output else model).save(path)
        return loss

    graphs = export_graphs(task.network, task.graphs)
    warm_up_steps = min(_WARM_UP_STEPS, (steps or math.inf) / 10)
    trainer = Trainer(task, [seed, progress.steps])
    first_step = progress.steps
    validation_loss, saved_at = trainer.compute_validation_loss(), progress.seconds
    while (completed_fraction := get_completed_fraction()) < 1:
        start_time = time.perf_counter()
        rate = initial_rate * (1 - completed_fraction)
        # Train the final steps with the batch normalization statistics used for inference.
        freeze_batch_norm = rate < _BATCH_NORM_FREEZE_RATE or (
            parent is not None and pairs is not None
        )
        rate *= min((progress.steps - first_step + 1) / warm_up_steps, 1)
        trainer.run_step(rate, late=completed_fraction > 0.7, freeze_batch_norm=freeze_batch_norm)
        progress.steps += 1
        progress.seconds += min(time.perf_counter() - start_time, _MAX_STEP_SECONDS)
        if progress.seconds - saved_at > _CHECKPOINT_SECONDS:
            validation_loss, saved_at = save_model(checkpoint), progress.seconds
        tick = max(int(get_completed_fraction() * _PROGRESS_TICKS), 1)
        try:
            yield TrainingUpdate(tick, _PROGRESS_TICKS, "Training the network", validation_loss)
        except GeneratorExit:
            save_model(checkpoint)
            raise
    validation_loss = save_model(output)
    checkpoint.unlink(missing_ok=True)
    yield TrainingUpdate(_PROGRESS_TICKS, _PROGRESS_TICKS, "Training the network", validation_loss)


def quantize_model(model: ModelFile, directory: Path) -> ModelFile:
    """Return `model` with a new 8-bit graph, as training adds one at its end.

    Parameters
    ----------
    model : ModelFile
        A network. It is returned unchanged if its kind has no 8-bit graph.
    directory : pathlib.Path
        A few clean images, from which the calibration examples are simulated.
    """
    options = TaskOptions(extract_weights(model), domain=model.card.get("Domain", "all"))
    dataset = exhaust_generator(load_dataset(directory, None))
    return _quantize_graphs(model, _create_task(model.kind, dataset, options, []))


def _quantize_graphs(model: ModelFile, task: TrainingTask) -> ModelFile:
    rng = np.random.default_rng(0)
    for name, graph in task.graphs.items():
        if graph.quantized_nodes:
            examples = [
                dict(
                    zip(
                        graph.inputs, map(np.asarray, task.create_example(rng, False)), strict=False
                    )
                )
                for _ in range(_CALIBRATION_EXAMPLE_COUNT)
            ]
            model = add_quantized_graph(
                model,
                name,
                examples,
                graph.quantized_nodes,
                clips_activations=graph.clips_activations,
            )
    return model


def _create_task(
    kind: str, dataset: Dataset, options: TaskOptions, model_paths: list[Path | None]
) -> TrainingTask:
    """Create the task and load its start weights. `model_paths` are for the error message."""
    module = import_module(f"{__package__}.{_TASK_MODULES[kind]}")
    try:
        task: TrainingTask = module.create_task(dataset, options)
        if options.start_weights is not None:
            load_weights(task.network, options.start_weights)
    except (LookupError, RuntimeError, TypeError, ValueError) as error:
        names = " or ".join(path.name for path in model_paths if path)
        if isinstance(error, InvalidInputError) or not names:
            raise
        raise ModelError(f"{names} has an unknown network architecture.") from error
    return task


def _build_model_card(
    task: TrainingTask,
    dataset: Dataset,
    directory: Path,
    recipe: str,
    loss: float,
    ancestors: dict[str, ModelFile | None],
) -> dict[str, str]:
    card = describe_provenance(directory, len(dataset.clean)) | {"Recipe": recipe}
    if dataset.pairs:
        card["Data"] += f" Also {len(dataset.pairs)} {PAIRS_DESCRIPTION}."
    # A model inherits the terms of the data that its start model and its teacher were trained on.
    for name, text in list(card.items()):
        for label, ancestor in ancestors.items():
            if ancestor and ancestor.card.get(name, text) != text:
                card[name] += f" {label}: {ancestor.card[name]}"
    return card | {"Figures": f"Loss on the validation set: {loss:.4f}."} | dict(task.card)
