"""Post-training quantization of a model's U-Net to 8-bit integers, which CPUs run faster."""

import re
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime

from srf_studio.core.arrays import Array
from srf_studio.fields.graph_validation import validate_graph
from srf_studio.fields.model_file import ModelFile
from srf_studio.fields.runtime import CPU_PROVIDER, QUANTIZED_GRAPH

# Patterns of node names. The field stages stay in float32: 8 bits would add visible noise to them.
STEM_AND_UNET_NODES = r"/stem/|/unet/"
# For a U-Net with a float input at each level, where other nodes would need costly conversions.
RESIDUAL_BLOCK_NODES = r"/unet/(encoders|decoders|downs\.1|Add_1$)"


def add_quantized_graph(
    model: ModelFile,
    graph_name: str,
    examples: Iterable[Mapping[str, Array]],
    node_pattern: str = STEM_AND_UNET_NODES,
    *,
    clips_activations: bool = True,
) -> ModelFile:
    """Return `model` with a self-contained, quantized copy of the graph `graph_name`.

    The copy has only the last output. `examples` are inputs of that graph, without a batch
    axis; they set the ranges of the activations of the nodes that match `node_pattern`: their
    mean ranges with `clips_activations`, and otherwise their extremes.
    """
    from onnxruntime.quantization import QuantType, quantize_static

    feeds = (
        {name: np.asarray(value, np.float32)[None] for name, value in example.items()}
        for example in examples
    )
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "quantized.onnx"
        graph = _fold_constants(_embed_weights(model, graph_name), path)
        quantize_static(
            graph,
            path,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            op_types_to_quantize=["Conv", "Add", "Relu", "LeakyRelu"],
            nodes_to_quantize=[
                node.name for node in graph.graph.node if re.match(node_pattern, node.name)
            ],
            per_channel=True,
            reduce_range=True,  # 8-bit weights would overflow on processors without VNNI.
            activation_type=QuantType.QUInt8,
            # The extremes of hot pixels would waste precision.
            extra_options={"CalibMovingAverage": clips_activations},
        )
        arrays = {
            f"graph/{QUANTIZED_GRAPH}": np.frombuffer(path.read_bytes(), np.uint8),
            f"needs/{QUANTIZED_GRAPH}": np.array([], str),
        }
    return replace(model, arrays=model.arrays | arrays)


def _embed_weights(model: ModelFile, graph_name: str) -> onnx.ModelProto:
    """Return the part of the graph that computes its last output, with the weights inside it."""
    graph_bytes = model.arrays[f"graph/{graph_name}"].tobytes()
    validate_graph(graph_bytes, model.arrays[f"needs/{graph_name}"].tolist())
    graph = onnx.load_model_from_string(graph_bytes)
    for weight in graph.graph.initializer:
        values = model.arrays[f"weights/{weight.name}"].astype(np.float32)
        weight.CopyFrom(onnx.numpy_helper.from_array(values, weight.name))
    input_names = [value.name for value in graph.graph.input]
    return onnx.utils.Extractor(graph).extract_model(input_names, [graph.graph.output[-1].name])


def _fold_constants(graph: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    """Merge batch normalization into the convolutions, using the temporary file `path`."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(graph.SerializeToString(), options, [CPU_PROVIDER])
    folded = onnx.load_model(path)
    # The saved graph imports every vendor's operators, which another version may not know.
    del folded.opset_import[:]
    folded.opset_import.extend(graph.opset_import)
    return folded
