"""The execution provider that `--version` and the Preferences dialog report."""

import numpy as np

from srf_studio.fields.model_file import load_model
from srf_studio.fields.runtime import CPU_PROVIDER, load_result_network


def get_execution_provider() -> str:
    """Return the name of the ONNX Runtime provider that runs the bundled denoising network."""
    model = load_model(None, "adaptive")
    network = load_result_network(model, "result")
    if network.provider != CPU_PROVIDER:  # It may fail only at the first run, as without cuDNN.
        from srf_studio.analysis.noise import PlaneNoise
        from srf_studio.fields.adaptive import AdaptiveField

        field = AdaptiveField(model, PlaneNoise.create_gaussian(10, 3), (-np.inf, np.inf))
        field.compute_estimate(np.zeros((3, 32, 32), np.float32))
    return network.provider
