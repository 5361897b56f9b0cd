"""The training task of the dust and scratch detector."""

from collections.abc import Sequence
from functools import partial

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from srf_studio.analysis.color import convert_to_opponent
from srf_studio.fields.defect_finder import build_detector_input
from srf_studio.learn.networks.damage import simulate_defect_image
from srf_studio.learn.networks.dataset import Dataset
from srf_studio.learn.networks.layers import (
    ResidualBlock,
    UNet,
    UNetShape,
    create_convolution,
    space_to_depth,
)
from srf_studio.learn.networks.task import (
    EXAMPLE_SIZE,
    Example,
    GraphSpec,
    TaskOptions,
    TrainingTask,
)

_SHAPE = UNetShape((32, 48, 64, 64), ((0, 0), (1, 1), (3, 2), (3, 1)), has_batch_norm=True)
_MIN_VISIBLE_DAMAGE, _MAX_INVISIBLE_DAMAGE = 9.0, 4.0
_CARD = {
    "Defects": "Opacity maps of dust, hair and scratches, and drawn specks, cracks and creases: "
    "bright and dark, sharp and soft, opaque and faint, on clean and on grainy images.",
    "Limits": "It can take stars, whiskers and wires for defects, and misses stains and tears "
    "wider than about 40 pixels.",
}


class DefectDetectorNetwork(nn.Module):
    """A U-Net with one head for sharp images and one for scans.

    A single head would either classify the fine detail of sharp images as the faint dust of scans,
    or miss that dust.
    """

    def __init__(self, shape: UNetShape) -> None:
        super().__init__()
        width = shape.widths[0]
        self.stem = create_convolution(16, width)
        self.unet = UNet(shape)
        self.for_sharp, self.for_scans = (
            nn.Sequential(
                ResidualBlock(width, has_batch_norm=shape.has_batch_norm),
                create_convolution(width, output_count, 1),
            )
            for output_count in (4, 8)
        )

    def forward(self, image: Tensor) -> Tensor:
        """Return per-pixel logits of P(defect | sharp), P(defect | scan) and P(scan)."""
        features = self.unet([functional.relu(self.stem(space_to_depth(image)))])[0]
        logits = torch.cat([self.for_sharp(features), self.for_scans(features)], 1)
        return functional.pixel_shuffle(logits * 2 - 4, 2)


def create_task(dataset: Dataset, options: TaskOptions) -> TrainingTask:
    network = DefectDetectorNetwork(options.get_unet_shape(_SHAPE))

    def compute_losses(batch: Sequence[Tensor]) -> Tensor:
        image, damage_magnitude, roughness, scanned = batch
        # Inpainting error is about equal to the roughness, so weaker damage is not a positive.
        is_defect = damage_magnitude > _MIN_VISIBLE_DAMAGE + 0.7 * roughness
        negative_weight = (damage_magnitude < _MAX_INVISIBLE_DAMAGE) * (1 + roughness / 30)
        weight = torch.where(
            is_defect, (damage_magnitude / 35).pow(1.5).clamp(0.6, 8), negative_weight
        )
        is_scan = scanned.view(-1, 1, 1, 1).expand_as(damage_magnitude)
        errors = functional.binary_cross_entropy_with_logits(
            network(image),
            torch.cat([is_defect, is_defect, is_scan], 1),
            torch.cat([weight, weight, torch.ones_like(weight)], 1),
            reduction="none",
        )
        # The square root keeps patches with many defects from outweighing false positives in clean
        # ones.
        sharp_loss, scan_loss, classification_loss = (errors.mean((2, 3)) * 10 + 0.1).sqrt().T
        # Scans also contain sharp regions, so the scan head trains on all images at a low weight.
        loss: Tensor = (
            torch.lerp(sharp_loss + 0.1 * scan_loss, scan_loss, scanned)
            + 0.03 * classification_loss
        )
        return loss

    # Defects are the extreme activations. The stem stays in float32 to resolve faint ones.
    graph = GraphSpec(
        "forward", {"picture": (1, 4, 64, 64)}, r"/unet/|/for_", clips_activations=False
    )
    graphs = {"scores": graph}
    return TrainingTask(network, graphs, partial(_create_example, dataset), compute_losses, _CARD)


def _create_example(dataset: Dataset, rng: Generator, validation: bool) -> Example:
    images, dust = dataset.clean.get_split(validation), dataset.dust.get_split(validation)
    damaged, damage_magnitude, roughness, scanned = simulate_defect_image(
        rng, images, dust, EXAMPLE_SIZE
    )
    return (
        build_detector_input(convert_to_opponent(damaged)),
        damage_magnitude[None],
        roughness[None],
        scanned,
    )
