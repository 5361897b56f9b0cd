"""The manual's examples, commands, labels and links match the product."""

import ast
import re
import shlex
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pytest
from skimage import data

import srf_studio as srf
from srf_studio.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {
    page: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for page in PAGES
}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLES[page]], ids=lambda page: page.name
)
def test_documentation_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clean = data.astronaut()[60:156, 170:298]
    noise = np.random.default_rng(0).normal(0, 8, clean.shape)
    srf.write("photo.jpg", np.clip(clean + noise, 0, 255).astype(np.uint8))
    srf.write("mask.png", np.eye(96, 128, dtype=np.uint8) * 255)
    namespace = {"__name__": "__main__"}
    for example in EXAMPLES[page]:
        exec(compile(example, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documentation_link_targets_exist(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_readme_links_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_every_image_is_displayed():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    names = [path.name for path in ROOT.glob("docs/images/*")]
    assert names
    assert [name for name in names if f"images/{name})" not in text] == []


def test_documented_commands_parse(monkeypatch):
    parse_arguments = ArgumentParser.parse_intermixed_args

    def parse_and_exit(parser, argv):
        parse_arguments(parser, argv)
        parser.exit()

    monkeypatch.setattr(ArgumentParser, "parse_intermixed_args", parse_and_exit)
    text = "".join(page.read_text("utf-8") for page in PAGES).replace("\\\n", "")
    commands = re.findall(r"^srf-studio ([a-z_]+ .*)", text, re.M)
    assert commands
    assert [command for command in commands if main(shlex.split(command)) != 0] == []


def test_bold_labels_exist_in_source():
    """On a page with an image, bold text that is not a sentence is a label or a menu path."""
    source_labels = {
        node.value.replace("&", "").rstrip("…:")
        for path in ROOT.glob("srf_studio/**/*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }
    texts = [" ".join(page.read_text("utf-8").split()) for page in PAGES]
    labels = {
        label
        for text in texts
        for bold_text in re.findall(r"\*\*(.+?)\*\*", text)
        if "![" in text and bold_text[0].isupper() and not bold_text.endswith(".")
        for label in bold_text.split(" > ")
    }
    assert labels
    assert labels - source_labels == set()
