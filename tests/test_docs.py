"""The manual's commands and examples run, and print what the manual shows."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(console|python|sql)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Published files that pages walk through. They are not part of the repository.
OUTSIDE_FILES = re.compile(
    r"llm-confidence-correct\.csv\.gz|probs_\w+_logits\.csv|cifar10_\w+\.npy|nba_games\.csv"
    r"|[\w.-]*testset-v1\.json|example_sample_continuous\.csv\.gz|logP_submission_collection\.csv"
)
STORE = "selpred-demo.duckdb"


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "SELPRED_DB": STORE, "COLUMNS": "80"}
    return subprocess.run(
        command,
        cwd=folder,
        env=environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def commands(block):
    """Each command of a console block, with the lines shown under it."""
    for part in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command = re.match(r".*<<'?(\w+)'?\n(?:.*\n)*?\1\n|(?:.*\\\n)*.*\n", part)[0]
        yield command, part[len(command) :].splitlines()


def assert_shows(output, lines):
    """The lines appear in order, however they are wrapped or spaced."""
    rest = " ".join(output.split())
    for line in filter(None, (" ".join(line.split()) for line in lines)):
        if line != "...":
            assert line in rest, f"{line!r} is not in:\n{output}"
            rest = rest[rest.index(line) + len(line) :]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_a_pages_examples_run(page, demo, tmp_path, request):
    import selpred

    shutil.copytree(demo, tmp_path, dirs_exist_ok=True)
    python, exports = [], ""
    for language, block in BLOCK.findall(page.read_text()):
        for name in OUTSIDE_FILES.findall(block):
            shutil.copyfile(next(request.getfixturevalue("shared").glob(f"data/*/{name}")), name)
        if language == "sql":
            assert selpred.open(STORE).sql(block).frame.width, block
        elif language == "python":
            python.append(block)
        for command, shown in commands(block) if language == "console" else ():
            done = run(["bash", "-c", exports + command], tmp_path)
            stated = re.search(r"# exits (\d)", command)
            assert done.returncode == (int(stated[1]) if stated else 0), command + done.stdout
            assert_shows(done.stdout, shown)
            exports += command if command.startswith(("export ", "unset ")) else ""
    if python:
        done = run([sys.executable, "-c", exports_in_python(exports) + "\n".join(python)], tmp_path)
        assert done.returncode == 0, done.stdout


def exports_in_python(exports):
    stores = re.findall(r"SELPRED_DB=(\S+)", exports)
    return f"import os; os.environ['SELPRED_DB'] = {stores[-1]!r}\n" if stores else ""


def test_the_generated_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run `make docs`"


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
