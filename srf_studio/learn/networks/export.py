"""Conversion of a network to model file arrays: weights for training, ONNX graphs for inference."""

import copy
import io
import warnings
from collections.abc import Mapping

import numpy as np
import onnx
import torch
from torch import nn

from srf_studio.core.arrays import Array
from srf_studio.fields.model_file import ModelFile
from srf_studio.learn.networks.layers import Weights
from srf_studio.learn.networks.shape_annotation import annotate_shapes
from srf_studio.learn.networks.task import GraphSpec


def export_weights(network: nn.Module) -> dict[str, Array]:
    """Return the state dict as arrays, with convolution weights (nearly all of it) in float16."""
    half_precision_names = {
        f"{name}.weight" for name, layer in network.named_modules() if isinstance(layer, nn.Conv2d)
    }
    return {
        f"weights/{name}": (value.half() if name in half_precision_names else value)
        .cpu()
        .contiguous()
        .numpy()
        for name, value in network.state_dict().items()
    }


def extract_weights(model: ModelFile) -> Weights:
    return {
        name.removeprefix("weights/"): value
        for name, value in model.arrays.items()
        if name.startswith("weights/") and "quantized" not in name
    }


def load_weights(network: nn.Module, weights: Weights) -> None:
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})


def export_graphs(network: nn.Module, graphs: Mapping[str, GraphSpec]) -> dict[str, Array]:
    """Return each ONNX graph and its weight names. Weights are external and stored once."""
    arrays: dict[str, Array] = {}
    for name, graph in graphs.items():
        model = _trace_graph(network, graph)
        annotate_shapes(model, graph.inputs)
        for weight in model.graph.initializer:
            onnx.external_data_helper.set_external_data(weight, "weights")
            weight.ClearField("raw_data")
        arrays[f"graph/{name}"] = np.frombuffer(model.SerializeToString(), np.uint8)
        arrays[f"needs/{name}"] = np.array([weight.name for weight in model.graph.initializer])
    return arrays


def _trace_graph(network: nn.Module, graph: GraphSpec) -> onnx.ModelProto:
    exported = copy.deepcopy(network).cpu().eval()
    for weight in exported.state_dict().values():
        if weight.is_floating_point():
            weight.uniform_(0.5, 1)  # The exporter would merge weights that happen to be equal.
    exported.forward = getattr(exported, graph.method)
    dynamic_axes = {
        name: {2: f"{name} height", 3: f"{name} width"}
        for name, shape in graph.inputs.items()
        if len(shape) == 4
    }
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            exported,
            tuple(torch.zeros(shape) for shape in graph.inputs.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(graph.inputs),
            dynamic_axes=dynamic_axes,
            opset_version=17,
            do_constant_folding=False,  # ONNX Runtime folds them after loading the weights.
            dynamo=False,
        )
    return onnx.load_model_from_string(buffer.getvalue())
