"""Draw the race's speed-ups as an SVG: python -m benchmarks.chart RESULTS.json CHART.svg"""

import json
import sys
from pathlib import Path

LABELS, BARS, NOTES, ROW, TOP = 250, 420, 150, 22, 52


def chart(results: dict[str, dict]) -> str:
    scale = BARS / max(2, *(row["speedup"] for row in results.values()))
    width, height = LABELS + BARS + NOTES, TOP + ROW * len(results) + 12
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" '
        f'font-size="13" fill="#222"><rect width="{width}" height="{height}" fill="#fff"/>',
        '<text x="12" y="22" font-size="15" font-weight="bold">Speed-up over the fastest peer in each case</text>',
    ]
    for index, (case, row) in enumerate(results.items()):
        y, size = TOP + index * ROW, row["speedup"] * scale
        peer = min((name for name in row["costs"] if name != "streamtok"), key=row["costs"].get)
        colour = "#2a7f62" if row["speedup"] >= 1 else "#c8553d"
        parts += [
            f'<text x="{LABELS - 8}" y="{y + 13}" text-anchor="end">{case}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{size:.1f}" height="{ROW - 5}" fill="{colour}"/>',
            f'<text x="{LABELS + max(size, scale) + 6:.1f}" y="{y + 13}">{row["speedup"]:.2f}× {peer}</text>',
        ]
    even = LABELS + scale
    parts += [
        f'<path d="M{even:.1f} {TOP - 6}V{height - 10}" stroke="#222" stroke-dasharray="3 3"/>',
        f'<text x="{even:.1f}" y="{TOP - 10}" text-anchor="middle">1×</text></svg>',
    ]
    return "\n".join(parts) + "\n"


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    target.write_text(chart(json.loads(source.read_text())), encoding="utf-8")
