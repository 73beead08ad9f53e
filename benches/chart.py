"""Draw docs/speed.svg from the table of the five jobs in docs/speed.md."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
ENGINES = ["hakobu", "DuckDB", "Polars", "ClickHouse"]
BAR, GAP, LEFT, WIDEST = 16, 14, 170, 400


def chart(page: str) -> str:
    shapes, top = [], 10
    for job, cells in re.findall(r"^\| `(\w+)` \|( \d.*)$", page, re.MULTILINE):
        seconds = {engine: float(cell) for engine, cell in zip(ENGINES, cells.split("|"), strict=False) if "." in cell}
        shapes.append(f'<text x="10" y="{top + 12}" font-weight="bold">{job}</text>')
        for engine, taken in seconds.items():
            width = round(WIDEST * taken / max(seconds.values()))
            colour = "#c8452d" if engine == "hakobu" else "#a9b1ba"
            shapes.append(f'<text x="{LEFT - 6}" y="{top + 12}" text-anchor="end">{engine}</text>')
            shapes.append(f'<rect x="{LEFT}" y="{top + 1}" width="{width}" height="{BAR - 3}" fill="{colour}"/>')
            shapes.append(f'<text x="{LEFT + width + 6}" y="{top + 12}">{taken:.2f} s</text>')
            top += BAR
        top += GAP
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{top}" font-family="sans-serif" font-size="12">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text(chart((DOCS / "speed.md").read_text()))
