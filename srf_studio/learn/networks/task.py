"""The interface between the training loop and one kind of network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from numpy.random import Generator
from torch import Tensor, nn

from srf_studio.core.arrays import Array
from srf_studio.learn.networks.layers import UNetShape, Weights, read_unet_shape

EXAMPLE_SIZE = 192
"""The default side length in pixels of the examples that patches are cropped from."""

Example = Sequence[Array | float]
"""Square maps of shape (C, size, size) or downsampled by an integer, and per-example values."""


class GraphSpec(NamedTuple):
    """A method of the network to export for ONNX Runtime."""

    method: str
    inputs: Mapping[str, tuple[int, ...]]
    """The shape of each input; height and width are exported as dynamic axes."""
    quantized_nodes: str | None = None
    """A pattern of the nodes that an 8-bit copy quantizes. At most one graph of a task has it."""
    clips_activations: bool = True
    """Whether the 8-bit copy clips rare, extreme activations to gain precision."""


@dataclass(frozen=True)
class TaskOptions:
    start_weights: Weights | None = None
    """The weights that will be loaded. They determine the network's size."""
    quality: str | None = None
    domain: str = "all"
    teacher_weights: Weights | None = None

    def get_unet_shape(self, default: UNetShape) -> UNetShape:
        return default if self.start_weights is None else read_unet_shape(self.start_weights)


@dataclass(frozen=True)
class TrainingTask:
    network: nn.Module
    graphs: Mapping[str, GraphSpec]
    create_example: Callable[[Generator, bool], Example]
    """Takes (rng, validation) and returns an example. Must be picklable for worker processes."""
    compute_losses: Callable[[Sequence[Tensor]], Tensor]
    """Returns one loss per example in a batch."""
    card: Mapping[str, str]
    example_size: int = EXAMPLE_SIZE
    uses_patches: bool = True
    """False if the network must see whole examples."""
    allows_mirroring: bool = True
    teacher: nn.Module | None = None
    """A frozen network that `compute_losses` runs."""
