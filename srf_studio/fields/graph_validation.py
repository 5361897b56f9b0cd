"""Reject ONNX graphs that would make ONNX Runtime read local files.

The protobuf wire format is walked directly, since the `onnx` package is only needed for training.
"""

from collections.abc import Collection, Iterator

# For each message type of onnx.proto, the fields that can contain a tensor or a node.
_NESTED_TYPES: dict[str, dict[int, str]] = {
    "model": {7: "main graph", 20: "training info", 25: "function"},
    "main graph": {1: "node", 5: "weight", 15: "sparse tensor"},
    "graph": {1: "node", 5: "tensor", 15: "sparse tensor"},
    "training info": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "node": {5: "attribute"},
    "attribute": {
        **dict.fromkeys((5, 10), "tensor"),
        **dict.fromkeys((6, 11), "graph"),
        **dict.fromkeys((22, 23), "sparse tensor"),
    },
    "sparse tensor": {1: "tensor", 2: "tensor"},
}
_NODE_DOMAIN, _TENSOR_NAME, _TENSOR_EXTERNAL_DATA = 7, 8, 13
_DOMAINS = (b"", b"ai.onnx")
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_MAX_TAG = 2**32 - 1
# The entry {"location": "weights"}, with which the exporter marks a weight stored in the archive.
_ARCHIVE_LOCATION = b"\n\x08location\x12\x07weights"


class UnsafeGraphError(Exception):
    """The graph refers to data or operators outside the model file."""


def validate_graph(graph: bytes, archive_weights: Collection[str]) -> None:
    """Check that the serialized ONNX model `graph` is self-contained.

    Only initializers of the main graph named in `archive_weights` may be external, because the
    caller supplies those. Raise `UnsafeGraphError`, or `ValueError` if `graph` is malformed.
    """
    unused_weights = {name.encode() for name in archive_weights}
    pending = [("model", memoryview(graph))]
    while pending:
        message_type, message = pending.pop()
        fields = list(_iterate_fields(message))
        if message_type in ("tensor", "weight"):
            _validate_tensor(fields, unused_weights if message_type == "weight" else set())
            continue
        for number, value in fields:
            # Some vendor operators, such as EPContext, load the file that an attribute names.
            if (message_type, number) == ("node", _NODE_DOMAIN) and bytes(value) not in _DOMAINS:
                raise UnsafeGraphError("it uses operators outside the ONNX standard")
            if nested_type := _NESTED_TYPES[message_type].get(number):
                pending.append((nested_type, value))


def _validate_tensor(fields: list[tuple[int, memoryview]], unused_weights: set[bytes]) -> None:
    name = bytes(dict(fields).get(_TENSOR_NAME, b""))
    entries = [bytes(value) for number, value in fields if number == _TENSOR_EXTERNAL_DATA]
    if entries and (entries != [_ARCHIVE_LOCATION] or name not in unused_weights):
        raise UnsafeGraphError("it refers to data outside the model file")
    unused_weights.discard(name)  # A supplied weight replaces only one initializer of its name.


def _iterate_fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Yield the number and content of each length-delimited field of `message`."""
    offset = 0
    while offset < len(message):
        tag, offset = _read_varint(message, offset)
        wire_type = tag & 7
        if tag > _MAX_TAG or wire_type not in (_VARINT, _LENGTH_DELIMITED, *_FIXED_SIZES):
            raise ValueError(f"invalid protobuf tag {tag}")
        if wire_type in _FIXED_SIZES:
            offset += _FIXED_SIZES[wire_type]
            continue
        value, offset = _read_varint(message, offset)
        if wire_type == _LENGTH_DELIMITED:
            yield tag >> 3, message[offset : offset + value]
            offset += value
    if offset > len(message):
        raise ValueError("truncated protobuf field")


def _read_varint(message: memoryview, offset: int) -> tuple[int, int]:
    """Return the varint at `offset` and the offset after it."""
    value = 0
    for index, byte in enumerate(message[offset : offset + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, offset + index + 1
    raise ValueError("truncated protobuf varint")
