"""The report in headless Chromium: on a phone, on a desk and on paper."""

import html
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pages import HOSTILE

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
)
# A window can't be as narrow as a phone, but a frame can. 688 pixels are the text of an A4 page.
WIDTHS = {"phone": 375, "desk": 1200, "paper": 688}
MEASURE = """
const measure = frame => {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const box = element => element.getBoundingClientRect();
  const isCut = text => {
    const inner = box(text), outer = box(text.closest("svg"));
    return inner.left < outer.left - 2 || inner.right > outer.right + 2;
  };
  const pixels = text => parseFloat(text.style.fontSize) * Math.hypot(
    text.getScreenCTM().a, text.getScreenCTM().b);
  return {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    pictures: all("svg").filter(picture => box(picture).height > 50).length,
    cut: all("svg text").filter(isCut).map(text => text.textContent),
    smallest: Math.min(...all("svg text").map(pixels)),
    headline: box(page.querySelector("article h3")).top,
    requests: frame.contentWindow.performance.getEntriesByType("resource").length,
  };
};
onload = () => document.body.textContent = JSON.stringify(Object.fromEntries(
  [...document.querySelectorAll("iframe")].map(frame => [frame.id, measure(frame)])));
"""


def chromium(path, *flags):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [CHROMIUM, *FLAGS, f"--user-data-dir={profile}", *flags, path.resolve().as_uri()]
        return subprocess.run(command, capture_output=True, check=True, timeout=180).stdout.decode()


def assert_reads_well(path):
    source = path.read_text(encoding="utf-8")
    printed = source.replace("@media screen", "@media speech").replace("@media print", "@media all")
    frames = "".join(
        f'<iframe id="{name}" style="width:{width}px;border:0" scrolling="no" '
        f'srcdoc="{html.escape(printed if name == "paper" else source)}"></iframe>'
        for name, width in WIDTHS.items()
    )
    wrapper = Path("frames.html")
    wrapper.write_text(f'<meta charset="utf-8"><script>{MEASURE}</script>{frames}', "utf-8")
    dumped = re.search(r"<body>(.*)</body>", chromium(wrapper, "--dump-dom"), re.DOTALL)
    seen = json.loads(html.unescape(dumped[1]))
    assert list(seen) == list(WIDTHS)
    for name, found in seen.items():
        assert (found["overflow"], found["cut"], found["requests"]) == (0, [], 0), name
        assert found["pictures"] == source.count("<svg ") > 0, name
        assert found["smallest"] >= 7.5, name
        assert found["headline"] < 400, name


def test_the_demos_report_fits_every_width_and_prints(demo_run):
    page = demo_run[0] / "selpred-demo.html"
    assert_reads_well(page)
    chromium(page, f"--print-to-pdf={Path('report.pdf').resolve()}")
    assert 3 < len(re.findall(rb"/Type\s*/Page\b", Path("report.pdf").read_bytes())) < 20


def test_thirty_runs_with_long_and_hostile_names_fit_too(store):
    random, size = np.random.default_rng(0), 120
    names = [*HOSTILE, *(f"{'experiments_2026_' * 5}checkpoint_{n}_{'x' * 40}" for n in range(25))]
    questions = pl.DataFrame({"id": range(size), "topic": ["y" * 70, HOSTILE[0]] * (size // 2)})
    runs = []
    for name in names:
        confidence = random.random(size)
        correct = random.random(size) < confidence
        runs.append(
            questions.with_columns(name=pl.lit(name), confidence=confidence, correct=correct)
        )
    store.ingest(pl.concat(runs), run_by="name", tag="topic")
    result = store.report("*", resamples=200, output="report.html")
    assert set(result.frame["run"]) == set(names)
    assert "With 200 resamples" in result.conclusions[1]
    assert_reads_well(Path("report.html"))
