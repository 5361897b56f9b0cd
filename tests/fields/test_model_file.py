import io
import json
import re
import zipfile

import numpy as np
import pytest

import srf_studio as srf
from srf_studio.fields.model_file import (
    SUFFIX,
    ModelError,
    ModelFile,
    get_bundled_model_path,
    load_model,
)

NOISY = np.random.default_rng(0).normal(100, 10, (24, 24))


def test_bundled_models_have_cards_and_fit_size_limit():
    paths = list(get_bundled_model_path("srf").parent.glob(f"*{SUFFIX}"))
    assert sum(path.stat().st_size for path in paths) < 25e6
    for path in paths:
        model = load_model(path, re.sub("-(best|gray|measurement)$", "", path.stem))
        assert {"Data", "Terms", "Recipe", "Figures", "Limits"} <= model.card.keys()


def test_model_kind_mismatch_raises_model_error():
    with pytest.raises(ModelError, match="a model for srf, not for adaptive"):
        srf.denoise(NOISY, model=get_bundled_model_path("srf"))


def test_newer_model_version_raises_model_error(tmp_path):
    header = json.dumps({"format": "srf-studio model", "version": 2}).encode()
    np.savez(tmp_path / "new.npz", header=np.frombuffer(header, np.uint8))
    with pytest.raises(ModelError, match="newer"):
        load_model(tmp_path / "new.npz")


def test_pickled_arrays_are_not_loaded(tmp_path):
    path, array = tmp_path / "objects.srfmodel", io.BytesIO()
    path.write_bytes(get_bundled_model_path("srf").read_bytes())
    np.save(array, np.array([{}]), allow_pickle=True)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("objects.npy", array.getvalue())
    with pytest.raises(ModelError, match=r"objects\.srfmodel is damaged"):
        load_model(path)


def test_mutated_file_raises_or_gives_identical_result(tmp_path):
    rng, original = np.random.default_rng(0), get_bundled_model_path("srf").read_bytes()
    expected = srf.denoise(NOISY, method="srf", sigma=10)
    for attempt in range(150):
        content = bytearray(original if attempt % 3 else original[: rng.integers(len(original))])
        if content:
            content[rng.integers(len(content))] ^= int(rng.integers(1, 256))
        path = tmp_path / f"{attempt}{SUFFIX}"
        path.write_bytes(content)
        try:
            result = srf.denoise(NOISY, method="srf", sigma=10, model=path)
        except ModelError:
            continue
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("graph", [None, b"not a network", "defects", "weights"])
def test_corrupt_network_raises_model_error(tmp_path, graph):
    arrays = dict(load_model(None, "defects" if graph == "defects" else "adaptive").arrays)
    arrays.pop("graph/quantized", None)  # Otherwise it runs in place of the corrupted graph.
    if graph == "defects":
        arrays |= {f"{part}/result": arrays[f"{part}/scores"] for part in ("graph", "needs")}
    elif graph == "weights":
        arrays["weights/context.weight"] = np.zeros(3)
    elif graph:
        arrays["graph/result"] = np.frombuffer(graph, np.uint8)
    else:
        del arrays["graph/result"]
    ModelFile("adaptive", {}, arrays).save(tmp_path / "model")
    with pytest.raises(ModelError, match="adaptive model's network"):
        srf.denoise(NOISY, model=tmp_path / "model")


def test_corrupt_quantized_network_raises_model_error(tmp_path):
    arrays = load_model(None, "adaptive").arrays | {"graph/quantized": np.zeros(8, np.uint8)}
    ModelFile("adaptive", {}, arrays).save(tmp_path / "model")
    with pytest.raises(ModelError, match="adaptive model's network"):
        srf.denoise(NOISY, model=tmp_path / "model")
