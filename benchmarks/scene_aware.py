"""The scene-aware MRF's speed, the calibration of its uncertainty, and BM3D on the same noise.

python benchmarks/scene_aware.py speed
python benchmarks/scene_aware.py calibration BSD68 --every 8
python benchmarks/scene_aware.py peers BSD68 --every 4 --sigma 10
"""

import argparse
import time
from pathlib import Path

import numpy as np
from skimage import data

import srf_studio as srf
from srf_studio.core.picture import Picture
from srf_studio.learn import evaluation
from srf_studio.learn.images import list_image_paths
from srf_studio.restore.inpaint_settings import InpaintSettings
from srf_studio.restore.methods.scene_aware import analyze_scene
from srf_studio.restore.settings import DenoiseSettings


def benchmark_speed(_):
    for label, clean in (("Gray", data.camera()), ("Color", data.astronaut())):
        clean = clean[:321, :481]
        noisy = clean + np.random.default_rng(0).normal(0, 25, clean.shape)
        srf.denoise(noisy[:32, :32], method="sa-mrf", sigma=25)
        start = time.perf_counter()
        srf.denoise(noisy, method="sa-mrf", sigma=25)
        middle = time.perf_counter()
        srf.sample_posterior(noisy, sigma=25)
        end = time.perf_counter()
        print(
            f"{label} 481×321: mean {middle - start:.2f} s, with uncertainty {end - middle:.1f} s"
        )


def generate_cases(arguments):
    paths = list_image_paths(arguments.folder)[:: arguments.every]
    return evaluation.generate_noisy_cases(paths, arguments.sigma)


def benchmark_calibration(arguments):
    coverage_fractions, changes = [], []
    for case in generate_cases(arguments):
        posterior = srf.sample_posterior(case.degraded, sigma=case.sigma)
        coverage_fractions.append(np.mean(np.abs(posterior.mean - case.clean) < 2 * posterior.std))
        settings = DenoiseSettings(method="sa-mrf", sigma=case.sigma)
        noisy = analyze_scene(Picture.from_image(case.degraded), settings).cluster_weights
        clean = analyze_scene(
            Picture.from_image(case.clean), InpaintSettings(method="sa-mrf")
        ).cluster_weights
        changes.append(np.abs(noisy - clean).max())
    print(
        f"Within two standard deviations: {np.mean(coverage_fractions):.1%} "
        f"({min(coverage_fractions):.1%} to {max(coverage_fractions):.1%} by picture, "
        f"{len(coverage_fractions)} pictures)\n"
        f"The noise moves a blend weight by at most {np.mean(changes):.2f} on average"
    )


def benchmark_bm3d(arguments):
    from bm3d import bm3d

    methods = {name: evaluation.Candidate(name) for name in ("generic-mrf", "sa-mrf")}
    methods["BM3D"] = lambda case: bm3d(case.degraded[..., 0], case.sigma)
    scores = [
        evaluation.score_case(*row, case)
        for case in generate_cases(arguments)
        for row in methods.items()
    ]
    print(evaluation.format_summary_table(evaluation.summarize_scores(scores)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    commands.add_parser("speed").set_defaults(run=benchmark_speed)
    for name, run in (("calibration", benchmark_calibration), ("peers", benchmark_bm3d)):
        command = commands.add_parser(name)
        command.add_argument("folder", type=Path)
        command.add_argument("--every", type=int, default=1)
        command.add_argument("--sigma", type=float, default=25)
        command.set_defaults(run=run)
    parsed_arguments = parser.parse_args()
    parsed_arguments.run(parsed_arguments)
