"""Post-training quantization."""

import numpy as np
import pytest

from srf_studio.fields.model_file import load_model
from srf_studio.fields.runtime import QUANTIZED_GRAPH, Network


def test_quantized_graph_is_close_to_the_float_graph():
    pytest.importorskip("onnx")
    from srf_studio.learn.networks.quantization import add_quantized_graph

    model, generator = load_model(None, "raw"), np.random.default_rng(0)
    cfa = np.tile([[0, 1], [1, 2]], (16, 16)) == np.arange(3)[:, None, None]
    *examples, inputs = (
        {"mosaic": generator.normal(20, 1, (1, 32, 32)), "cfa": cfa, "noise_levels": np.ones(3)}
        for _ in range(4)
    )
    quantized = Network(add_quantized_graph(model, "stages", examples), QUANTIZED_GRAPH)
    differences = quantized(**inputs)[-1] - Network(model, "stages")(**inputs)[-1]
    assert 0 < np.abs(differences).mean() < 0.05  # The noise has σ = 1.
