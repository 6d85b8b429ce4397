"""Run experiments in full, and put each one's figure in docs/figures/.

python benchmarks/gallery.py                  those that have no figure yet
python benchmarks/gallery.py NAME[:FIGURE]    FIGURE is a PNG's stem; by default the report's first

Each run stays in outputs/gallery/NAME, and its table is printed for the answer in docs/gallery.md.
"""

import base64
import re
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import yaml
from PIL import Image

ROOT = Path(__file__).parents[1]
FIGURES = ROOT / "docs" / "figures"


def render(name, figure=None):
    experiment = yaml.safe_load((ROOT / "experiments" / f"{name}.yaml").read_text())
    out = ROOT / "outputs" / "gallery" / name
    words = [experiment["command"], f"experiments={name}", "figures=png", f"out={out}"]
    print(f"\n## {experiment['question']}\n", flush=True)
    subprocess.run([sys.executable, "-m", "banditlab", *words], check=True)
    first = re.search(r'data:image/png;base64,([^"]+)', (out / "report.html").read_text("utf-8"))
    picture = Image.open(out / f"{figure}.png" if figure else BytesIO(base64.b64decode(first[1])))
    FIGURES.mkdir(exist_ok=True)
    small = picture.convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
    small.save(FIGURES / f"{name}.png", optimize=True)


if __name__ == "__main__":
    names = [path.stem for path in sorted((ROOT / "experiments").glob("*.yaml"))]
    for wanted in sys.argv[1:] or [n for n in names if not (FIGURES / f"{n}.png").exists()]:
        render(*wanted.split(":"))
