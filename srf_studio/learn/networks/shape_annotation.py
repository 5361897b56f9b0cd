"""Symbolic tensor shapes for an exported graph, which let ONNX Runtime fuse more operators.

It merges an addition into a convolution, and keeps its blocked memory layout through a product,
only if both operands are known to have the same shape. With dynamic axes it cannot infer that.
"""

from collections.abc import Mapping

import numpy as np
import onnx
import onnxruntime

from srf_studio.fields.runtime import CPU_PROVIDER

_BINARY_OPERATORS = ("Add", "Mul")
_PROBE_SCALES = ((1, 2), (3, 1))  # Factors on (height, width) that tell the two axes apart.


def annotate_shapes(model: onnx.ModelProto, input_shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Declare the operand shapes of the elementwise operators of `model`, in place.

    The graph is run at two multiples of `input_shapes`. Axes whose lengths agree in both runs get
    the same symbolic name.
    """
    nodes = model.graph.node
    intermediates = {name for node in nodes for name in node.output}
    intermediates -= {output.name for output in model.graph.output}
    operands = {name for node in nodes if node.op_type in _BINARY_OPERATORS for name in node.input}
    names = sorted(operands & intermediates)
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(probe.SerializeToString(), options, [CPU_PROVIDER])
    runs = []
    for scales in _PROBE_SCALES:
        feed = {
            name: np.zeros(np.multiply(shape, (1, 1, *scales)) if len(shape) == 4 else shape, "f4")
            for name, shape in input_shapes.items()
        }
        runs.append(session.run(names, feed))
    for name, first, second in zip(names, *runs, strict=False):
        if first.shape != second.shape:
            pairs = zip(first.shape, second.shape, strict=True)
            shape = [a if a == b else f"length {a} or {b}" for a, b in pairs]
            element_type = onnx.helper.np_dtype_to_tensor_dtype(first.dtype)
            model.graph.value_info.append(
                onnx.helper.make_tensor_value_info(name, element_type, shape)
            )
