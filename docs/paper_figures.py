"""Draw figures of Roth and Black 2007 (1 to 4, 6, 8) and of Gong et al. 2017 (1, 4).

python docs/paper_figures.py [IMAGE...] [-o DIRECTORY]
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from skimage import data

import srf_studio as srf
from srf_studio.analysis import statistics
from srf_studio.analysis.charts import COLOR_CYCLE, Chart, Series
from srf_studio.analysis.histograms import Bins, Moments, compute_log_density
from srf_studio.analysis.maps import create_symmetric_scale
from srf_studio.analysis.metrics import compute_psnr, compute_ssim
from srf_studio.analysis.responses import collect_responses, concatenate_responses, distribute_tiles
from srf_studio.analysis.scene import compute_dense_sift, compute_word_histogram
from srf_studio.analysis.source import PixelSource
from srf_studio.analysis.steering import compute_luminance
from srf_studio.core.arrays import Rect
from srf_studio.fields.model_file import load_model
from srf_studio.fields.potentials import ScaleMixture
from srf_studio.fields.scene_model import SceneModel
from srf_studio.files.display import convert_for_display
from srf_studio.gui.plots.export import export_charts
from srf_studio.gui.plots.maps import export_maps
from srf_studio.gui.plots.report import start_headless_application
from srf_studio.restore.inspection import fit_marginal_curves, load_potentials

# All CC0 or in the public domain.
PHOTOGRAPHS = (data.camera, data.astronaut, data.chelsea, data.coffee, data.rocket)
CROP_SIZE, DETAIL_SIZE = 200, 50
SCENE_CROP_SIZE, SAMPLES_PER_CLUSTER = 128, 4
METHOD_TITLES = {"pairwise": "Pairwise MRF", "srf": "SRF"}


def create_display_picture(picture):
    """Convert `picture` to display values, so that images of any bit depth can be pooled."""
    return srf.Picture.from_image(
        convert_for_display(picture.get_frame(picture.list_frames()[0]), picture)[..., :3]
    )


def draw_statistics_figures(pictures, output_directory):
    sources = map(PixelSource.from_picture, pictures)
    responses = concatenate_responses(
        [collect_responses(s, distribute_tiles(s.bounds, 1_000_000), rho=1) for s in sources]
    )
    named_responses = {"Histogram": responses}
    export_charts(
        output_directory / "paper-figure-1.png",
        statistics.create_marginal_charts(named_responses, responses, {}),
    )

    steered = srf.steered_derivatives(pictures[0])
    scale = create_symmetric_scale([steered.orthogonal])
    maps = {
        "Image": pictures[0].pixels,
        "Orthogonal": scale.map_to_colors(steered.orthogonal),
        "Aligned": scale.map_to_colors(steered.aligned),
    }
    export_maps(output_directory / "paper-figure-2.png", maps, scale, column_count=3)

    export_charts(
        output_directory / "paper-figure-3.png",
        statistics.create_joint_charts(named_responses, responses),
    )

    curves, learned = fit_marginal_curves(responses, {}), load_potentials(pictures[0])
    for name, values in responses.derivatives._asdict().items():
        paper_log_density = ScaleMixture.fit_responses(values).compute_log_density
        curves[name].append(
            statistics.Curve("With the paper's scales", paper_log_density, "orange", "dotted")
        )
        print(name, "variance {1:.0f}, kurtosis {2:.1f}".format(*Moments.from_values(values)))
    for name in ("orthogonal", "aligned"):
        potential = learned[name].compute_log_density
        curves[name].append(
            statistics.Curve("Contrastive divergence", potential, "ink", "dash-dotted")
        )
    charts = statistics.create_marginal_charts(named_responses, responses, curves, gaussian=False)
    export_charts(output_directory / "paper-figure-4.png", charts)


def export_panels(path, panels, column_count):
    """Write titled 8-bit `panels`, each scaled to `CROP_SIZE` points."""
    export_maps(path, panels, None, column_count, panel_pixels=2 * CROP_SIZE, has_legend=False)


def crop_luminance(picture):
    """Return the 8-bit luminance of a square above the center, where subjects usually are."""
    height, width = picture.size
    top, left = max(height * 3 // 10 - CROP_SIZE // 2, 0), max((width - CROP_SIZE) // 2, 0)
    luminance = compute_luminance(picture.pixels[top : top + CROP_SIZE, left : left + CROP_SIZE])
    return luminance.round().astype(np.uint8)


def export_comparison(path, clean, panels):
    """Write `clean` and `panels` in a row, with their enlarged centers and scores below."""
    top, left = (max((length - DETAIL_SIZE) // 2, 0) for length in clean.shape)
    detail_slices = Rect(top, left, top + DETAIL_SIZE, left + DETAIL_SIZE).slices
    details = {"Detail": clean[detail_slices]}
    for title, pixels in panels.items():
        if pixels.ndim == 2:
            pair = pixels[..., None], clean[..., None]
            scores = (
                f"{compute_psnr(*pair, peak=255):.2f} dB, SSIM {compute_ssim(*pair, peak=255):.3f}"
            )
        else:
            scores = "Red is to be filled"
        print(path.stem, title, scores)
        details[scores] = pixels[detail_slices]
    export_panels(path, {"Original": clean, **panels, **details}, len(details))


def draw_restoration_figures(picture, output_directory):
    clean, rng = crop_luminance(picture), np.random.default_rng(0)
    noisy = (clean + rng.normal(0, 20, clean.shape)).round().clip(0, 255).astype(np.uint8)
    denoised = {
        title: srf.denoise(noisy, method=method, sigma=20, quality="best")
        for method, title in METHOD_TITLES.items()
    }
    export_comparison(
        output_directory / "paper-figure-6.png", clean, {"Noisy, σ = 20": noisy, **denoised}
    )

    y, x = np.indices(clean.shape)
    mask = (y + 9 * np.sin(x / 11) + x / 4) % 32 < 4
    masked = np.where(mask[..., None], np.uint8([255, 0, 0]), clean[..., None])
    filled = {
        title: srf.inpaint(clean * ~mask, mask, method=method, quality="best")
        for method, title in METHOD_TITLES.items()
    }
    export_comparison(output_directory / "paper-figure-8.png", clean, {"Masked": masked, **filled})


def create_response_chart(title, responses_by_name, colors=COLOR_CYCLE):
    bins = Bins((-150.0, 150.0), 75)
    series = [
        Series(
            name,
            bins.centers,
            compute_log_density(bins.compute_density(values.ravel())),
            colors[index % len(colors)],
            "solid" if index < len(colors) else "dashed",
        )
        for index, (name, values) in enumerate(responses_by_name.items())
    ]
    return Chart(title, "response (levels)", statistics.LOG_DENSITY, series, bins.span, (-6, 0))


def draw_scene_statistics_figure(path, pictures, model):
    """Draw the images with the weakest and the strongest gradients above their histograms."""
    ranked = sorted(pictures, key=lambda picture: np.diff(compute_luminance(picture.pixels)).var())
    scenes = {"Weak gradients": ranked[0].pixels, "Strong gradients": ranked[-1].pixels}
    luminances = {name: compute_luminance(pixels) for name, pixels in scenes.items()}
    gradients = {name: np.diff(values) for name, values in luminances.items()}
    charts = [create_response_chart("Gradients", gradients, ("grey", "ink"))]
    for name, values in luminances.items():
        responses = {
            f"Filter {index}": cv2.filter2D(values, -1, taps / np.linalg.norm(taps))
            for index, taps in enumerate(model.filters, 1)
        }
        charts.append(create_response_chart(f"Learned filters: {name.lower()}", responses))
    export_panels(path, scenes, 2)
    scene_image = Image.fromarray(srf.read(path).pixels)
    export_charts(path, charts, 3)
    chart_image = Image.fromarray(srf.read(path).pixels)
    figure = Image.new("RGB", (chart_image.width, scene_image.height + chart_image.height), "white")
    figure.paste(scene_image, ((figure.width - scene_image.width) // 2, 0))
    figure.paste(chart_image, (0, scene_image.height))
    figure.save(path)


def draw_cluster_figure(path, pictures, model):
    """Draw, for each cluster, the crops of `pictures` whose visual words are nearest to it."""
    crops = [
        picture.pixels[tile.slices]
        for picture in pictures
        for tile in Rect.from_shape(picture.size).iter_tiles(SCENE_CROP_SIZE, SCENE_CROP_SIZE)
        if tile.size == SCENE_CROP_SIZE**2
    ]
    crops = crops[:: len(crops) // 200 + 1]
    descriptors = (compute_dense_sift(compute_luminance(crop)) for crop in crops)
    histograms = np.array([compute_word_histogram(d, model.vocabulary) for d in descriptors])
    roots = np.sqrt(histograms).reshape(len(crops), 1, len(model.vocabulary))
    distances = np.linalg.norm(roots - model.centres, axis=2)
    panels = {}
    for cluster, cluster_distances in enumerate(distances.T):
        members = np.flatnonzero(distances.argmin(axis=1) == cluster)
        samples = np.full((SAMPLES_PER_CLUSTER, SCENE_CROP_SIZE, SCENE_CROP_SIZE, 3), 255, np.uint8)
        for sample, index in zip(
            samples, members[np.argsort(cluster_distances[members])], strict=False
        ):
            sample[2:-2, 2:-2] = crops[index][2:-2, 2:-2]
        title = f"Cluster {cluster + 1}: {len(members)} of {len(crops)}"
        panels[title] = np.vstack([np.hstack(samples[:2]), np.hstack(samples[2:])])
    export_panels(path, panels, len(panels))


def save_figures(directory, image_paths=()):
    input_pictures = [srf.read(path) for path in image_paths] or [
        srf.Picture.from_image(photograph()) for photograph in PHOTOGRAPHS
    ]
    pictures = list(map(create_display_picture, input_pictures))
    directory.mkdir(parents=True, exist_ok=True)
    start_headless_application()
    draw_statistics_figures(pictures, directory)
    draw_restoration_figures(pictures[0], directory)
    model = SceneModel.from_file(load_model(None, "sa-mrf"))
    draw_scene_statistics_figure(directory / "scene-figure-1.png", pictures, model)
    draw_cluster_figure(directory / "scene-figure-4.png", pictures, model)
    reductions = {f"paper-figure-{number}": 1 for number in (1, 3, 4)}
    reductions |= {f"paper-figure-{number}": 2 for number in (6, 8)} | {"paper-figure-2": 3}
    reductions |= {f"scene-figure-{number}": 2 for number in (1, 4)}
    for name, factor in reductions.items():
        path = directory / f"{name}.png"
        with Image.open(path) as figure:
            figure.convert("RGB").reduce(factor).quantize(256, Image.Quantize.MEDIANCUT).save(
                path, optimize=True
            )
        print(f"Wrote {path}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", nargs="*", type=Path, metavar="IMAGE")
    parser.add_argument("-o", "--output", type=Path, default=Path(), metavar="DIRECTORY")
    arguments = parser.parse_args()
    save_figures(arguments.output, arguments.images)


if __name__ == "__main__":
    main()
