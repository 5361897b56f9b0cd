"""Regenerate all images of the manual: python -m docs.make_images [DIRECTORY]"""

import sys
from pathlib import Path

from docs import figures, paper_figures, screenshots


def main() -> None:
    output_directory = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("images")
    output_directory.mkdir(parents=True, exist_ok=True)
    figures.save_figures(output_directory)
    # The window applies its theme to the application, so the papers' figures come first.
    paper_figures.save_figures(output_directory)
    screenshots.save_screenshots(output_directory)


if __name__ == "__main__":
    main()
