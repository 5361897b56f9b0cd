"""Symbolic shapes in exported graphs."""

import pytest


def test_only_axes_of_equal_length_share_a_name():
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnx.parser")
    from srf_studio.learn.networks.shape_annotation import annotate_shapes

    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        graph (float[1, 2, H, W] image) => (float[1, 2, A, B] output) {
            first = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (image)
            second = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (image)
            total = Add(first, second)
            column = ReduceMax <axes = [3]> (image)
            full = Relu(image)
            product = Mul(full, column)
            output = Relu(total)
        }""")
    annotate_shapes(model, {"image": (1, 2, 8, 8)})
    shapes = {
        value.name: [axis.dim_param or axis.dim_value for axis in value.type.tensor_type.shape.dim]
        for value in model.graph.value_info
    }
    assert shapes["first"] == shapes["second"]
    assert shapes["column"] == [1, 2, shapes["full"][2], 1]
    assert len({*shapes["first"][2:], *shapes["full"][2:]}) == 4
