"""Running a model file's graphs in ONNX Runtime."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import onnxruntime

from srf_studio.core.arrays import Array
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.threads import register_cancel_callback
from srf_studio.fields.graph_validation import UnsafeGraphError, validate_graph
from srf_studio.fields.model_file import ModelError, ModelFile

AUGMENTATION_COUNT = 8
"""The number of rotations and reflections of an image. A network's errors differ between them."""
CPU_PROVIDER = "CPUExecutionProvider"
QUANTIZED_GRAPH = "quantized"
"""A model's optional 8-bit graph, which computes only the final result."""
PROVIDER_VARIABLE = "SRF_STUDIO_PROVIDER"
_PROVIDERS = {
    "cuda": "CUDAExecutionProvider",
    "migraphx": "MIGraphXExecutionProvider",
    "rocm": "ROCMExecutionProvider",
    "directml": "DmlExecutionProvider",
    "coreml": "CoreMLExecutionProvider",
    "cpu": CPU_PROVIDER,
}
# Every macOS wheel lists Core ML, so its presence is no sign that the user chose it.
_AUTOMATIC_PROVIDERS = [name for name in _PROVIDERS if name != "coreml"]
# The default format computes in half precision, which loses weak noise in bright regions.
_PROVIDER_OPTIONS = {"coreml": {"ModelFormat": "MLProgram", "MLComputeUnits": "CPUAndGPU"}}


class Network:
    """An inference session on one core or the GPU. Callers parallelize over tiles with threads."""

    def __init__(self, model: ModelFile, graph: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        options.enable_mem_pattern = False  # It would cache a buffer for each tile size.
        options.enable_mem_reuse = False  # Reserved buffers would raise the peak by a fifth.
        options.add_session_config_entry("session.load_model_format", "ONNX")
        self.graph = graph
        self._kind, self._gpu_lock = model.kind, threading.Lock()
        providers = [CPU_PROVIDER] if graph == QUANTIZED_GRAPH else _load_providers()
        try:
            names = model.arrays[f"needs/{graph}"].tolist()
            self._weights = [
                onnxruntime.OrtValue.ortvalue_from_numpy(
                    np.ascontiguousarray(model.arrays[f"weights/{name}"], np.float32)
                )
                for name in names
            ]
            options.add_external_initializers(names, self._weights)
            graph_bytes = model.arrays[f"graph/{graph}"].tobytes()
            validate_graph(graph_bytes, names)
            self._create_session = partial(onnxruntime.InferenceSession, graph_bytes, options)
            self._session = self._start_session(providers)
        except UnsafeGraphError as error:
            raise ModelError(f"The {model.kind} model's network is refused: {error}.") from error
        except Exception as error:  # ONNX Runtime's errors have no narrower base class.
            raise ModelError(f"The {model.kind} model's network is damaged.") from error

    @property
    def provider(self) -> str:
        """The execution provider in use. After a GPU provider has failed, it is the CPU."""
        return str(self._session.get_providers()[0])

    @property
    def output_count(self) -> int:
        return len(self._session.get_outputs())

    def __call__(self, **inputs: Array) -> list[Array]:
        """Run the graph. Inputs and outputs have no batch axis."""
        feed = {
            name: np.ascontiguousarray(value, np.float32)[None] for name, value in inputs.items()
        }
        options = onnxruntime.RunOptions()
        options.log_severity_level = 4
        with register_cancel_callback(partial(setattr, options, "terminate", True)):
            try:
                outputs = self._run_session(feed, options)
            except Exception as error:
                raise ModelError(f"The {self._kind} model's network failed: {error}") from error
        return [output[0] for output in outputs]

    def _start_session(self, providers: Sequence[object]) -> Any:
        if providers != [CPU_PROVIDER]:
            with suppress(Exception):  # ONNX Runtime falls back by itself only for some errors.
                return self._create_session(providers)
        return self._create_session([CPU_PROVIDER])

    def _run_session(self, feed: dict[str, Array], options: Any) -> Any:
        """Run on the GPU until it fails, as without memory or a library; then on the CPU."""
        with self._gpu_lock:  # Not every GPU provider is thread-safe.
            if self.provider != CPU_PROVIDER:
                try:
                    return self._session.run(None, feed, options)
                except Exception:
                    if options.terminate:
                        raise
                    self._session = self._create_session([CPU_PROVIDER])
        return self._session.run(None, feed, options)


_create_cached_network = lru_cache(maxsize=6)(Network)
_creation_lock = threading.Lock()


def load_network(model: ModelFile, graph: str) -> Network:
    # Without the lock, each tile thread would create a session with its own memory arena.
    with _creation_lock:
        return _create_cached_network(model, graph)


def load_result_network(model: ModelFile, graph: str) -> Network:
    """Return a network with the last output of `graph`: on the CPU, its 8-bit copy if any."""
    is_quantized = f"graph/{QUANTIZED_GRAPH}" in model.arrays and (
        _load_providers() == [CPU_PROVIDER] or load_network(model, graph).provider == CPU_PROVIDER
    )
    return load_network(model, QUANTIZED_GRAPH if is_quantized else graph)


def _load_providers() -> list[str | tuple[str, dict[str, str]]]:
    """Return the usable providers in order of preference, after loading their libraries."""
    onnxruntime.disable_telemetry_events()  # For a host program that imported ONNX Runtime first.
    requested = os.environ.get(PROVIDER_VARIABLE, "").lower()
    if requested and requested not in _PROVIDERS:
        raise InvalidInputError(
            f"{PROVIDER_VARIABLE} must be one of {', '.join(_PROVIDERS)}; got {requested!r}."
        )
    installed = set(onnxruntime.get_available_providers()) - {CPU_PROVIDER}
    names = [requested] if requested else _AUTOMATIC_PROVIDERS
    gpus = [name for name in names if _PROVIDERS[name] in installed]
    if "cuda" in gpus:
        _load_cuda_libraries()
    return [
        (_PROVIDERS[name], _PROVIDER_OPTIONS[name])
        if name in _PROVIDER_OPTIONS
        else _PROVIDERS[name]
        for name in (*gpus, "cpu")
    ]


@cache
def _load_cuda_libraries() -> None:
    onnxruntime.preload_dlls()


def pad_to_multiple(multiple: int, channels: Array, before: tuple[int, int] = (0, 0)) -> Array:
    """Pad (C, H, W) `channels` symmetrically until H and W are divisible by `multiple`."""
    pads = [
        (lead, -(lead + length) % multiple)
        for lead, length in zip(before, channels.shape[1:], strict=True)
    ]
    return np.pad(channels, [(0, 0), *pads], mode="symmetric") if np.any(pads) else channels


def apply_augmented(
    predict: Callable[[Array], list[Array]], channels: Array, multiple: int, augmentation: int
) -> list[Array]:
    """Apply `predict` to (C, H, W) `channels`, rotated, flipped and shifted by `augmentation`.

    Its input is padded to a size divisible by `multiple`. Its outputs are transformed back.
    """
    top, left = augmentation, 3 * augmentation % AUGMENTATION_COUNT
    height, width = channels.shape[1:]
    mirror = np.s_[:, :: -1 if augmentation >= AUGMENTATION_COUNT // 2 else 1]
    results = predict(
        np.rot90(pad_to_multiple(multiple, channels, (top, left))[mirror], augmentation, (1, 2))
    )
    restored = (np.rot90(result, -augmentation, (1, 2))[mirror] for result in results)
    return [result[:, top : top + height, left : left + width] for result in restored]
