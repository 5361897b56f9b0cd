import os
import subprocess
import sys
import threading
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numba
import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper
from skimage import data

from srf_studio.analysis.color import convert_to_opponent
from srf_studio.analysis.noise import PlaneNoise
from srf_studio.cli import main
from srf_studio.core.compiled import compile_kernel
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.threads import map_parallel
from srf_studio.fields import provider
from srf_studio.fields.adaptive import AdaptiveField
from srf_studio.fields.graph_validation import UnsafeGraphError, validate_graph
from srf_studio.fields.model_file import ModelError, ModelFile, get_bundled_model_path, load_model
from srf_studio.fields.provider import get_execution_provider
from srf_studio.fields.runtime import (
    CPU_PROVIDER,
    PROVIDER_VARIABLE,
    QUANTIZED_GRAPH,
    Network,
    load_network,
    load_result_network,
)

GPU_PROVIDER = "DmlExecutionProvider"


def create_external_tensor(name="w", location="weights"):
    tensor = TensorProto(name=name, dims=[4], data_type=TensorProto.FLOAT, data_location="EXTERNAL")
    tensor.external_data.add(key="location", value=location)
    return tensor


def create_graph(nodes=(), **fields):
    return helper.make_graph(nodes, "graph", [], [], **fields)


def create_node_graph(**attributes):
    return create_graph([helper.make_node("Constant", [], ["y"], **attributes)])


TENSOR = create_external_tensor()
SPARSE_TENSOR = helper.make_sparse_tensor(TENSOR, TensorProto(), [4])
UNSAFE_GRAPHS = {
    "other location": create_graph(initializer=[create_external_tensor(location="notes.txt")]),
    "weight not in archive": create_graph(initializer=[create_external_tensor("other")]),
    "duplicate weight": create_graph(initializer=[TENSOR, TENSOR]),
    "sparse initializer": create_graph(sparse_initializer=[SPARSE_TENSOR]),
    "attribute": create_node_graph(value=TENSOR),
    "attribute list": create_node_graph(values=[TENSOR]),
    "sparse attribute": create_node_graph(sparse_value=SPARSE_TENSOR),
    "subgraph": create_node_graph(body=create_graph(initializer=[TENSOR])),
    "nested subgraph": create_node_graph(bodies=[create_node_graph(value=TENSOR)]),
    "vendor operator": create_node_graph(domain="com.microsoft"),
}


@pytest.mark.parametrize("name", UNSAFE_GRAPHS)
def test_graph_with_external_reference_is_refused(name):
    graph = helper.make_model(UNSAFE_GRAPHS[name]).SerializeToString()
    arrays = {
        "graph/result": np.frombuffer(graph, np.uint8),
        "needs/result": np.array(["w"]),
        "weights/w": np.zeros(4),
    }
    with pytest.raises(ModelError, match=r"refused: it .* outside"):
        Network(ModelFile("adaptive", {}, arrays), "result")


def test_external_tensor_in_function_is_refused():
    function = helper.make_function("f", "f", [], ["y"], create_node_graph(value=TENSOR).node, [])
    model = helper.make_model(create_graph(), functions=[function])
    with pytest.raises(UnsafeGraphError):
        validate_graph(model.SerializeToString(), ["w"])


def test_bundled_graphs_are_accepted():
    graph_count = 0
    for path in get_bundled_model_path("srf").parent.glob("*.srfmodel"):
        arrays = load_model(path).arrays
        for name in (name for name in arrays if name.startswith("graph/")):
            validate_graph(arrays[name].tobytes(), arrays[name.replace("graph", "needs")].tolist())
            graph_count += 1
    assert graph_count >= 4


def test_inference_writes_no_device_id(tmp_path):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))
    }
    code = "from srf_studio.fields import provider; provider.get_execution_provider()"
    subprocess.run(
        [sys.executable, "-c", code], env=environment | {"HOME": str(tmp_path)}, check=True
    )
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def install_gpu(monkeypatch):
    """Return a function that simulates a DirectML provider, which fails at `failure_stage`."""
    create_cpu_session = onnxruntime.InferenceSession

    def fail_on_gpu(*_):
        raise onnxruntime.capi.onnxruntime_pybind11_state.Fail("out of memory")

    def install_provider(failure_stage):
        def create_session(graph, options, providers):
            session = create_cpu_session(graph, options, [CPU_PROVIDER])
            if providers == [CPU_PROVIDER] or failure_stage == "load":
                return session
            if failure_stage == "start":
                fail_on_gpu()
            session.get_providers = lambda: providers
            session.run = fail_on_gpu if failure_stage == "run" else session.run
            return session

        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [GPU_PROVIDER])
        monkeypatch.setattr(onnxruntime, "InferenceSession", create_session)
        model = replace(load_model(None, "adaptive"))  # The copy has no cached networks.
        monkeypatch.setattr(provider, "load_model", lambda *_: model)
        return model

    return install_provider


@pytest.mark.parametrize("failure_stage", ["load", "start", "run", None])
def test_failed_gpu_provider_falls_back_to_all_cores(install_gpu, capsys, failure_stage):
    model = install_gpu(failure_stage)
    assert main(["--version"]) == 0
    assert (CPU_PROVIDER if failure_stage else GPU_PROVIDER) in capsys.readouterr().out
    if failure_stage:
        assert load_result_network(model, "result").graph == QUANTIZED_GRAPH
        for network in (load_result_network(model, "result"), load_network(model, "result")):
            barrier = threading.Barrier(2, timeout=10)
            network._session.run = lambda *_, barrier=barrier: [[barrier.wait()]]
            thread = threading.Thread(target=network)
            thread.start()
            network()
            thread.join()
            assert not barrier.broken


def test_cancellation_does_not_disable_the_gpu(install_gpu, monkeypatch):
    network = load_network(install_gpu("run"), "result")
    monkeypatch.setattr(onnxruntime, "RunOptions", lambda: SimpleNamespace(terminate=True))
    with pytest.raises(ModelError):
        network()
    assert network.provider == GPU_PROVIDER


def test_execution_provider_is_an_installed_one():
    assert get_execution_provider() in onnxruntime.get_available_providers()


@pytest.mark.parametrize(
    ("requested", "expected"), [("", CPU_PROVIDER), ("CoreML", "CoreMLExecutionProvider")]
)
def test_core_ml_runs_only_on_request(monkeypatch, requested, expected):
    def create_session(graph, options, providers):
        first = providers[0]
        return SimpleNamespace(
            get_providers=lambda: [first if isinstance(first, str) else first[0]]
        )

    monkeypatch.setenv(PROVIDER_VARIABLE, requested)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CoreMLExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "InferenceSession", create_session)
    network = load_result_network(replace(load_model(None, "adaptive")), "result")
    assert network.provider == expected
    assert network.graph == (QUANTIZED_GRAPH if expected == CPU_PROVIDER else "result")


def test_unknown_provider_is_refused(monkeypatch):
    monkeypatch.setenv(PROVIDER_VARIABLE, "tpu")
    with pytest.raises(InvalidInputError, match=r"SRF_STUDIO_PROVIDER .* 'tpu'"):
        get_execution_provider()


@pytest.mark.parametrize(
    ("name", "channel_count"),
    [("adaptive", 3), ("adaptive-best", 3), ("adaptive-gray", 1), ("adaptive-measurement", 1)],
)
def test_quantized_graph_matches_the_float_weights(name, channel_count):
    model = load_model(get_bundled_model_path(name))
    arrays = {name: array for name, array in model.arrays.items() if QUANTIZED_GRAPH not in name}
    clean = data.astronaut()[40:104, 160:224, :channel_count]
    noisy = convert_to_opponent(clean + np.random.default_rng(0).normal(0, 20, clean.shape))
    quantized, expected = (
        AdaptiveField(
            version, PlaneNoise.create_gaussian(20, channel_count), (-np.inf, np.inf)
        ).compute_estimate(noisy)
        for version in (model, replace(model, arrays=arrays))
    )
    assert 0 < np.std(quantized - expected) < 0.15


def test_kernel_compiles_without_writable_cache_directory(monkeypatch):
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    assert compile_kernel(lambda value: value + 1)(1) == 2


def test_concurrent_threads_get_the_same_session():
    model = replace(load_model(None, "adaptive"))  # A new key in the session cache.
    first, second = map_parallel(partial(load_network, model), ["result"] * 2)
    assert first is second
