from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
from skimage import data

import srf_studio as srf
from srf_studio.fields.model_file import ModelFile, get_bundled_model_path, load_model
from srf_studio.fields.runtime import load_network
from srf_studio.learn.training import TrainingOptions, train_model

torch = pytest.importorskip("torch")

from srf_studio.learn.networks import trainer, training  # noqa: E402
from srf_studio.learn.networks.batches import BatchSampler  # noqa: E402
from srf_studio.learn.networks.dataset import Dataset, ImageCollection  # noqa: E402
from srf_studio.learn.networks.export import export_weights, extract_weights, load_weights  # noqa: E402
from srf_studio.learn.networks.layers import FilterBank  # noqa: E402
from srf_studio.learn.networks.muon import orthogonalize_matrices  # noqa: E402
from srf_studio.learn.networks.task import TaskOptions  # noqa: E402


@pytest.fixture
def image_directory(tmp_path):
    (tmp_path / "clean").mkdir()
    for load_image in (data.astronaut, data.camera, data.coffee):
        srf.write(tmp_path / "clean" / f"{load_image.__name__}.png", load_image()[:200, 100:330])
    return tmp_path / "clean"


def set_batch_sizes(monkeypatch, batch_size, patch_size, validation_size):
    batch = batch_size, patch_size
    config = trainer._BatchConfig(batch, batch, batch_size // 2, 8, 0)
    monkeypatch.setattr(trainer, "_BATCH_CONFIGS", {"cpu": config, "cuda": config})
    monkeypatch.setattr(trainer, "_VALIDATION_BATCH_COUNT", 1)
    monkeypatch.setattr(trainer, "_VALIDATION_BATCH_SIZE", validation_size)
    monkeypatch.setattr(training, "_CALIBRATION_EXAMPLE_COUNT", validation_size)


@pytest.fixture
def small_batches(monkeypatch):
    set_batch_sizes(monkeypatch, batch_size=2, patch_size=32, validation_size=1)


@pytest.fixture
def skipped_export(monkeypatch):
    monkeypatch.setattr(training, "export_graphs", lambda *arguments: {})
    monkeypatch.setattr(training, "_quantize_graphs", lambda model, task: model)


def create_task(kind, options, dataset=None):
    module = import_module(f"srf_studio.learn.networks.{training._TASK_MODULES[kind]}")
    return module.create_task(dataset, options)


def create_sampler(create_example, pool_size, allows_mirroring=True):
    task = SimpleNamespace(
        create_example=create_example, example_size=192, allows_mirroring=allows_mirroring
    )
    return BatchSampler(task, [0], torch.device("cpu"), pool_size, worker_count=0)


def assert_graph_matches_network(model, graph_names=None):
    """Compare at a size other than the traced one, with the architecture read from the weights."""
    task = create_task(model.kind, TaskOptions(extract_weights(model)))
    load_weights(task.network, extract_weights(model))
    rng = np.random.default_rng(0)
    for graph_name in graph_names or task.graphs:
        graph = task.graphs[graph_name]
        inputs = {}
        for name, (_, channel_count, *size) in graph.inputs.items():
            shape = (channel_count, size[0] // 2, size[1] * 3 // 4) if size else channel_count
            inputs[name] = rng.random(shape, np.float32) + 0.5
        with torch.no_grad():
            forward = getattr(task.network.eval(), graph.method)
            expected = forward(*(torch.tensor(value)[None] for value in inputs.values()))
        expected = torch.cat([value.ravel() for value in expected])
        outputs = load_network(model, graph_name)(**inputs)
        np.testing.assert_allclose(np.concatenate(outputs, axis=None), expected, atol=1e-3)


def collect_losses(steps):
    return [step.loss for step in steps if step.loss is not None]


@pytest.mark.parametrize("channel_count", [1, 3])
@pytest.mark.parametrize("in_pairs", [False, True])
def test_filter_bank_adjoint_identity_and_zero_mean(in_pairs, channel_count):
    torch.manual_seed(0)
    bank, responses = FilterBank(8, 1.0, channel_count), torch.randn(1, 8, 6, 8)
    # With a zero border, the forward pass's padding equals the adjoint's.
    image = torch.nn.functional.pad(torch.randn(1, 12, 4, 6), (1, 1, 1, 1))
    backward = bank.apply_adjoint(responses, 1.0, in_pairs=in_pairs)
    torch.testing.assert_close(
        (bank(image) * responses).sum(),
        (image[:, : 4 * channel_count] * backward).sum(),
        atol=1e-3,
        rtol=0,
    )
    assert bank(torch.ones(1, 12, 5, 5)).abs().max() < 1e-5


def test_orthogonalize_matrices_equalizes_singular_values():
    matrix = np.random.default_rng(0).normal(size=(20, 60)) * np.geomspace(1, 0.05, 20)[:, None]
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    result = (
        left.T @ orthogonalize_matrices(torch.tensor(matrix[None]).float())[0].numpy() @ right.T
    )
    np.testing.assert_allclose(result, np.eye(20) * 0.93, atol=0.3)


@pytest.mark.parametrize(
    "name",
    [
        "adaptive",
        "adaptive-best",
        "adaptive-gray",
        "adaptive-measurement",
        "adaptive-inpaint",
        "defects",
        "raw",
        "detail",
        "blur",
    ],
)
def test_bundled_onnx_graphs_match_torch_network(name):
    model = load_model(get_bundled_model_path(name))
    assert_graph_matches_network(model, ["result"] if model.kind == "adaptive" else None)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("kind", ["adaptive", "raw", "stack", "detail", "blur", "wide-inpaint"])
def test_training_step_changes_weights_and_exports_equal_graph(kind, image_directory, tmp_path):
    torch.manual_seed(0)
    initial_weights = export_weights(create_task(kind, TaskOptions()).network)
    updates = train_model(kind, image_directory, tmp_path / "model", TrainingOptions(steps=1))
    assert np.isfinite(collect_losses(updates)).all()
    model = load_model(tmp_path / "model", kind)
    changes = [np.abs(model.arrays[name] - value).max() for name, value in initial_weights.items()]
    assert 0 < max(changes) < 0.02
    assert ("graph/quantized" in model.arrays) == (kind in ("adaptive", "raw", "detail"))
    assert_graph_matches_network(model)


@pytest.mark.usefixtures("small_batches", "skipped_export")
def test_distillation_changes_gradient_and_inherits_terms(image_directory, tmp_path):
    models, teacher = [], get_bundled_model_path("adaptive")
    for options in ({}, {"teacher": teacher}):
        options = TrainingOptions(steps=1, domain="measurement", **options)
        list(train_model("adaptive", image_directory, tmp_path / str(len(models)), options))
        models.append(load_model(tmp_path / str(len(models))))
    assert not np.array_equal(*(model.arrays["weights/unet.ups.0.weight"] for model in models))
    assert models[1].card["Terms"].endswith(load_model(teacher).card["Terms"])
    assert models[1].card["Domain"] == "measurement"


@pytest.mark.parametrize("kind", ["adaptive", "defects", "raw", "stack", "detail"])
def test_examples_from_small_gray_and_color_images_are_finite(kind):
    images = ImageCollection([data.coins()[:128, :128, None], data.coffee()[:128, :140]] * 2)
    task = create_task(kind, TaskOptions(), Dataset(images, *[ImageCollection([])] * 2))
    rng = np.random.default_rng(0)
    for _ in range(12):
        assert all(np.isfinite(part).all() for part in task.create_example(rng, False))


def test_incompatible_start_model_raises(image_directory, tmp_path):
    ModelFile("adaptive", {}, {"weights/other": np.zeros(3)}).save(tmp_path / "other")
    options = TrainingOptions(start_from=tmp_path / "other")
    with pytest.raises(OSError, match="other has an unknown network architecture"):
        list(train_model("adaptive", image_directory, tmp_path / "model", options))
    options = TrainingOptions(start_from=get_bundled_model_path("adaptive"), quality="best")
    with pytest.raises(ValueError, match="the start model's is 'fast'"):
        list(train_model("adaptive", image_directory, tmp_path / "model", options))


@pytest.mark.parametrize("quality", ["fast", "best"])
def test_last_stage_of_bundled_model_equals_result(quality):
    model, rng = load_model(None, "adaptive", quality), np.random.default_rng(0)
    shapes = {"noisy": (3, 40, 56), "context": (5, 10, 14), "descriptor": (27,)}
    inputs = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    (expected,) = load_network(model, "result")(**inputs)
    np.testing.assert_allclose(load_network(model, "stages")(**inputs)[-2], expected, atol=1e-3)


def test_batch_patches_keep_orientation_without_mirroring():
    ramp = np.arange(192 * 192, dtype=np.float32).reshape(1, 192, 192)
    (patches,) = create_sampler(lambda *_: [ramp], 8, allows_mirroring=False).sample_batch(20, 64)
    assert (patches.diff(dim=2) == 192).all()
    assert (patches.diff(dim=3) == 1).all()


def test_batch_patches_are_aligned_across_maps():
    def create_example(rng, validation):
        size = rng.choice([128, 192, 288])
        coarse = rng.random((2, size // 4, size // 4), np.float32)
        level = rng.random()
        return level + coarse.repeat(4, 1).repeat(4, 2), coarse, level

    sampler = create_sampler(create_example, 16)
    for size in (64, 96) * 10:
        fine, coarse, level = sampler.sample_batch(6, size)
        assert fine.shape == (6, 2, size, size)
        enlarged = coarse.repeat_interleave(4, 2).repeat_interleave(4, 3)
        torch.testing.assert_close(fine, enlarged + level.view(-1, 1, 1, 1))


@pytest.mark.parametrize("size", [64, 96, 160])
def test_batch_patches_are_unique(size):
    def create_example(rng, validation):
        return [rng.random((1, 192, 192), np.float32) + rng.integers(1000)]

    sampler = create_sampler(create_example, 8)
    patches = torch.cat([sampler.sample_batch(4, size)[0] for _ in range(40)])
    assert len(patches.double().sum((1, 2, 3)).unique()) == len(patches)


@pytest.mark.parametrize("kind", ["adaptive-inpaint", "defects"])
def test_training_reduces_loss_and_writes_usable_model(
    kind, image_directory, tmp_path, monkeypatch
):
    set_batch_sizes(monkeypatch, batch_size=4, patch_size=64, validation_size=4)
    first, *_, last = collect_losses(
        train_model(kind, image_directory, tmp_path / "model", TrainingOptions(steps=12))
    )
    assert last < first
    if kind == "defects":
        assert (
            srf.detect_defects(data.coins(), model=tmp_path / "model").shape == data.coins().shape
        )
    else:
        assert srf.inpaint(np.full((9, 9), 5), np.eye(9), model=tmp_path / "model").min() == 5


@pytest.mark.usefixtures("small_batches", "skipped_export")
def test_training_is_deterministic_for_fixed_seed(image_directory, tmp_path):
    for name in "ab":
        list(
            train_model(
                "defects", image_directory, tmp_path / name, TrainingOptions(steps=2, seed=5)
            )
        )
    first, second = (load_model(tmp_path / name).arrays["weights/stem.weight"] for name in "ab")
    np.testing.assert_array_equal(first, second)


@pytest.mark.usefixtures("small_batches", "skipped_export")
def test_interrupted_training_resumes_from_checkpoint(image_directory, tmp_path, monkeypatch):
    options, output = TrainingOptions(steps=4), tmp_path / "model"
    run = train_model("defects", image_directory, output, options)
    next(step for step in run if step.loss is not None and step.completed_count >= 500)
    run.close()
    assert not output.exists()
    monkeypatch.setattr(training, "Trainer", recorder := RecordingTrainer())
    list(train_model("defects", image_directory, output, options))
    assert len(recorder.rates) == 2
    assert [path.name for path in tmp_path.glob("model*")] == ["model"]


@pytest.mark.usefixtures("skipped_export")
@pytest.mark.parametrize(
    ("options", "first"),
    [({}, 1), ({"start_from": get_bundled_model_path("adaptive")}, 0.4), ({"rate": 0.2}, 0.2)],
)
def test_learning_rate_decays_linearly(options, first, image_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "Trainer", recorder := RecordingTrainer())
    list(
        train_model(
            "adaptive", image_directory, tmp_path / "model", TrainingOptions(steps=4, **options)
        )
    )
    np.testing.assert_allclose(recorder.rates, first * np.array([1, 0.75, 0.5, 0.25]))


class RecordingTrainer:
    def __init__(self):
        self.rates = []

    def __call__(self, *arguments):
        return self

    def run_step(self, rate, **options):
        self.rates.append(rate)

    def compute_validation_loss(self):
        return 1.0


def test_fine_tuning_on_pairs_reduces_stripe_noise(image_directory, tmp_path, monkeypatch):
    set_batch_sizes(monkeypatch, batch_size=4, patch_size=64, validation_size=4)

    def add_stripe_noise(clean, seed):
        rows = np.random.default_rng(seed).normal(0, 12, (len(clean), 1))
        return np.clip(clean + rows, 0, 255).astype(np.uint8)

    (tmp_path / "pairs").mkdir()
    for seed, clean in enumerate([data.camera(), data.moon(), data.camera().T]):
        srf.write(tmp_path / "pairs" / f"{seed}_clean.png", clean)
        srf.write(tmp_path / "pairs" / f"{seed}_noisy.png", add_stripe_noise(clean, seed))
    options = TrainingOptions(
        steps=25, pairs=tmp_path / "pairs", start_from=get_bundled_model_path("adaptive")
    )
    list(train_model("adaptive", image_directory, tmp_path / "model", options))
    clean = data.coins()
    before, after = (
        np.std(srf.denoise(add_stripe_noise(clean, 9), model=model) - clean.astype(float))
        for model in (None, tmp_path / "model")
    )
    assert after < 0.95 * before
    data_description = load_model(tmp_path / "model").card["Data"]
    assert "3 noisy and clean pairs" in data_description
    assert data_description.endswith(load_model(None, "adaptive").card["Data"])


def test_noisy_image_without_clean_image_raises(image_directory, tmp_path):
    srf.write(image_directory / "cat_noisy.png", data.chelsea())
    with pytest.raises(ValueError, match=r"cat_noisy\.png has no clean image named cat_clean"):
        list(
            train_model(
                "adaptive",
                image_directory,
                tmp_path / "model",
                TrainingOptions(pairs=image_directory),
            )
        )
