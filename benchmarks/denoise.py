"""Quality, time and peak memory of the denoisers and baseline methods, in one run.

python benchmarks/denoise.py [DIRECTORY] [--sigma 25]    white noise on clean images
python benchmarks/denoise.py DIRECTORY --pairs           real noise: NAME_noisy and NAME_clean files
python benchmarks/denoise.py --speed 2 [--colour]     one image of the given size in megapixels

Each method runs in a separate process, on all cores, after a small warm-up run.
"""

import argparse
import resource
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

import srf_studio as srf
from srf_studio.core.arrays import Array
from srf_studio.files.directories import list_image_files
from srf_studio.learn.evaluation import EvaluationCase, generate_noisy_cases, score_case
from srf_studio.resources import get_resource_path


def get_sigma(case: EvaluationCase) -> float:
    """Return the case's sigma, or for real noise the standard deviation of noisy minus clean."""
    return case.sigma or float(np.std(case.degraded - case.clean.astype(np.float32)))


def create_srf_method(**options: str) -> Callable[[EvaluationCase], Array]:
    return lambda case: srf.denoise(case.degraded, sigma=case.sigma, **options)


def denoise_non_local_means(case: EvaluationCase) -> Array:
    pixels, sigma = np.rint(case.degraded).clip(0, 255).astype(np.uint8), get_sigma(case)
    if pixels.shape[2] == 1:
        return cv2.fastNlMeansDenoising(pixels, h=0.85 * sigma)
    return cv2.fastNlMeansDenoisingColored(pixels[..., ::-1], None, 0.45 * sigma, 0.6 * sigma)[
        ..., ::-1
    ]


def denoise_total_variation(case: EvaluationCase) -> Array:
    from skimage.restoration import denoise_tv_chambolle

    return denoise_tv_chambolle(
        case.degraded.astype(np.float32), 0.7 * get_sigma(case), channel_axis=2
    )


def denoise_wavelets(case: EvaluationCase) -> Array:
    from skimage.restoration import denoise_wavelet

    is_color = case.degraded.shape[2] == 3
    pixels, sigma = case.degraded / np.float32(255), get_sigma(case) / 255
    return 255 * denoise_wavelet(pixels, sigma, "db2", channel_axis=2, convert2ycbcr=is_color)


def denoise_bm3d(case: EvaluationCase) -> Array:
    import bm3d

    restore = bm3d.bm3d_rgb if case.degraded.shape[2] == 3 else bm3d.bm3d
    return 255 * restore(case.degraded.squeeze() / 255, get_sigma(case) / 255)


def run_dncnn_architecture(case: EvaluationCase) -> Array:
    """Run 17 layers of 64 channels with random weights. Only the timing is meaningful."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    rng, channels = np.random.default_rng(0), case.degraded.shape[2]
    widths, nodes, weights = [channels, *[64] * 16, channels], [], []
    for layer in range(17):
        values = rng.normal(0, 0.06, (widths[layer + 1], widths[layer], 3, 3)).astype(np.float32)
        weights.append(numpy_helper.from_array(values, f"w{layer}"))
        nodes.append(
            helper.make_node("Conv", [f"x{layer}", f"w{layer}"], [f"y{layer}"], pads=[1] * 4)
        )
        nodes.append(helper.make_node("Relu", [f"y{layer}"], [f"x{layer + 1}"]))
    first, last = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, channels, "h", "w"])
        for name in ("x0", "y16")
    )
    graph = helper.make_graph(nodes[:-1], "dncnn", [first], [last], weights)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    session.run(None, {"x0": np.moveaxis(case.degraded, 2, 0)[None].astype(np.float32)})
    return case.degraded


METHODS = {
    "non-local-means": denoise_non_local_means,
    "adaptive": create_srf_method(),
    "adaptive-best": create_srf_method(quality="best"),
    "srf": create_srf_method(method="srf"),
    "total-variation": denoise_total_variation,
    "wavelets": denoise_wavelets,
    "bm3d": denoise_bm3d,
    "dncnn-shape": run_dncnn_architecture,
}


def generate_cases(arguments: argparse.Namespace) -> Iterator[EvaluationCase]:
    if arguments.speed:
        tile = srf.read(
            get_resource_path("samples", "coffee.jpg" if arguments.colour else "camera.png")
        ).get_frame()
        height = round((arguments.speed * 1e6 / 1.5) ** 0.5)
        clean = tile.take(range(height), 0, mode="wrap").take(
            range(height * 3 // 2), 1, mode="wrap"
        )
        noise = np.random.default_rng(0).standard_normal(clean.shape, np.float32) * arguments.sigma
        yield from [
            EvaluationCase("large", clean, np.rint(clean + noise).clip(0, 255).astype(np.uint8))
        ] * arguments.rounds
    elif arguments.pairs:
        paths = [
            path for path in list_image_files(arguments.directory) if path.stem.endswith("_noisy")
        ]
        for noisy in paths[:: arguments.every]:
            clean = noisy.with_stem(noisy.stem.removesuffix("_noisy") + "_clean")
            yield EvaluationCase(
                noisy.name, srf.read(clean).get_frame(), srf.read(noisy).get_frame()
            )
    else:
        paths = (
            list_image_files(arguments.directory)
            if arguments.directory
            else [get_resource_path("samples", "camera.png")]
        )
        yield from generate_noisy_cases(paths[:: arguments.every], arguments.sigma)


def measure_method(
    name: str, arguments: argparse.Namespace
) -> tuple[float, float, float, float, float]:
    """Return PSNR, SSIM, seconds and core-seconds per megapixel, and peak memory in megabytes."""
    first = next(generate_cases(arguments))
    METHODS[name](
        first._replace(clean=first.clean[:64, :64], degraded=first.degraded[:64, :64].copy())
    )
    rows = []
    for case in generate_cases(arguments):
        core_seconds = 0.0

        def run_timed(case: EvaluationCase) -> Array:
            nonlocal core_seconds
            start = time.process_time()
            result = METHODS[name](case)
            core_seconds = time.process_time() - start
            return result

        score, megapixels = score_case(name, run_timed, case), case.clean[..., 0].size / 1e6
        rows.append((score.psnr, score.ssim, score.seconds / megapixels, core_seconds / megapixels))
    psnr, ssim, *_ = np.mean(rows, axis=0)
    *_, seconds, cores = np.median(rows, axis=0)
    return psnr, ssim, seconds, cores, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("directory", nargs="?", type=Path)
    parser.add_argument("--sigma", type=float, default=25)
    parser.add_argument("--pairs", action="store_true")
    parser.add_argument("--speed", type=float, metavar="MEGAPIXELS")
    parser.add_argument("--colour", action="store_true")
    parser.add_argument("--rounds", type=int, default=3, help="repetitions for --speed (median)")
    parser.add_argument("--every", type=int, default=1, help="use every Nth image")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS)[:-1])
    arguments = parser.parse_args()
    print("method             PSNR    SSIM    s/MP  core-s/MP  × the first's speed  peak MB")
    reference = None
    for name in arguments.methods:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            psnr, ssim, seconds, cores, peak = process.submit(
                measure_method, name, arguments
            ).result()
        reference = reference or seconds
        quality = f"{'':15}" if name == "dncnn-shape" else f"{psnr:7.3f} {ssim:7.4f}"
        speed = f"{seconds:7.3f} {cores:10.3f} {reference / seconds:20.2f}"
        print(f"{name:15} {quality} {speed} {peak:8.0f}", flush=True)


if __name__ == "__main__":
    main()
