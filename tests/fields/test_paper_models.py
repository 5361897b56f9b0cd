"""Tests of the model files for Roth and Black 2007 and Gong et al. 2017."""

from dataclasses import replace

import numpy as np
import pytest

import srf_studio as srf
from srf_studio.fields.model_file import ModelError, load_model
from srf_studio.fields.model_summary import summarize_model

KINDS = ["srf", "generative-srf", "pairwise", "non-steerable", "sa-mrf", "generic-mrf"]
CORRUPTIONS = {
    "missing": None,
    "not a number": lambda array: array * np.nan,
    "huge": lambda array: array + 1e30,
    "negative": lambda array: -array - 11,
    "wrong shape": lambda array: array[None],
    "empty": lambda array: array.ravel()[:0],
    "text": lambda array: array.astype(str),
    "complex": lambda array: array.astype(complex),
}


@pytest.mark.parametrize("kind", KINDS)
def test_bundled_model_has_card_zero_mean_filters_and_normalized_potentials(kind):
    model = load_model(None, kind)
    assert list(model.card) == ["Data", "Terms", "Recipe", "Figures", "Limits"]
    filters, potentials = summarize_model(model)
    assert max(abs(taps.sum()) for taps in filters.values()) < 1e-6
    np.testing.assert_allclose(
        [potential.weights.sum() for potential in potentials.values()], 1, 1e-4
    )


@pytest.mark.parametrize("kind", ["srf", "sa-mrf"])
@pytest.mark.parametrize("damage", CORRUPTIONS)
def test_corrupt_array_error_names_array(kind, damage, tmp_path):
    model = load_model(None, kind)
    for name, array in model.arrays.items():
        arrays = {key: value for key, value in model.arrays.items() if key != name}
        if CORRUPTIONS[damage]:
            arrays[name] = CORRUPTIONS[damage](array)
        path = tmp_path / f"{name}.srfmodel"
        replace(model, arrays=arrays).save(path)
        with pytest.raises(ModelError, match=name):
            srf.denoise(np.eye(8, dtype=np.uint8), method=kind, sigma=5, model=path)


def test_network_model_summary_is_empty():
    assert summarize_model(replace(load_model(None, "srf"), kind="adaptive")) == ({}, {})
