"""The manual's commands and examples run, and print what the manual shows.

A page's `console`, `python`, `pycon` and `sql` blocks run in order, in one folder. A command that
should fail ends in `# exits N`.

The tutorial, the guides and any page that runs `selpred demo` start in an empty folder with no
SELPRED_DB. Where they show output it is the whole output, with a line of `...` for each omission;
a `text` block right after a `python` block is that block's output. Other pages start with the
demo's store as SELPRED_DB, and may show any of the lines printed.
"""

import doctest
import io
import os
import re
import runpy
import shutil
import subprocess
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from unittest import mock

import pytest
from click.testing import CliRunner

import selpred
from selpred.cli.main import cli

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(
    r"^```(console|python|pycon|sql)\n((?:.*\n)*?)```\n?(?:\n*```text\n((?:.*\n)*?)```)?",
    re.MULTILINE,
)
# Published files that pages walk through. They are not part of the repository.
OUTSIDE_FILES = re.compile(
    r"llm-confidence-correct\.csv\.gz|probs_\w+_logits\.csv|cifar10_\w+\.npy|nba_games\.csv"
    r"|[\w.-]*testset-v1\.json|example_(?:sample_continuous|quantile)\.csv\.gz"
    r"|logP_submission_collection\.csv|hanna_coherence\.csv"
)
STORE = "selpred-demo.duckdb"
QUOTED = re.compile(r"""'[^']*'|"[^"]*"|\s#.*""")


def commands(block):
    """Each command of a console block, with the lines shown under it."""
    for part in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command = re.match(r".*<<'?(\w+)'?\n(?:.*\n)*?\1\n|(?:.*\\\n)*.*\n", part)[0]
        yield command, part[len(command) :].splitlines()


def bash(script, *arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(["bash", "-c", script, "bash", *arguments], encoding="utf-8", **pipes)


def typed(command, scratch):
    """The exit code and output of a command, whose exports and `cd` hold for the next."""
    if command.startswith("selpred ") and not re.search("[|&;<>]", QUOTED.sub("", command)):
        # Starting Python takes longer than most commands, so the shell only expands the words.
        words = bash(f"printf '%s\\0' {command}").stdout.split("\0")[1:-1]
        done = CliRunner().invoke(cli, words, prog_name="selpred", catch_exceptions=False)
        return done.exit_code, done.output
    done = bash(f"""trap 'env -0 > "$1"' EXIT\n{command}""", scratch)
    os.environ.clear()
    os.environ.update(entry.split("=", 1) for entry in scratch.read_text().split("\0")[:-1])
    os.chdir(os.environ["PWD"])
    return done.returncode, done.stdout


def assert_shows(output, lines, whole):
    """The lines appear in order, however they are wrapped or spaced."""
    rest, gap = " ".join(output.split()), not whole
    lines = [" ".join(line.split()) for line in lines if line.strip()]
    for line in lines:
        if line == "...":
            gap = True
            continue
        assert line in rest, f"{line!r} is not in:\n{output}"
        skipped, _, rest = rest.partition(line)
        assert gap or not skipped.strip(), f"the page omits {skipped!r} from:\n{output}"
        gap = not whole
    assert gap or not lines or not rest, f"the page omits {rest!r} from:\n{output}"


def run_blocks(text, *, whole, scratch, provide=lambda name: None):
    names = {"__name__": "__main__"}
    for language, block, printed in BLOCK.findall(text):
        for name in OUTSIDE_FILES.findall(block):
            provide(name)
        if language == "sql":
            assert selpred.open(os.environ.get("SELPRED_DB")).sql(block).frame.width, block
        elif language == "python":
            with redirect_stdout(io.StringIO()) as output:
                exec(block, names)
            assert_shows(output.getvalue(), printed.splitlines(), whole)
        elif language == "pycon":
            session = doctest.DocTestParser().get_doctest(block, names, "page", None, 0)
            runner = doctest.DocTestRunner(False, False, doctest.ELLIPSIS)
            assert not runner.run(session, clear_globs=False).failed, block
            names = session.globs
        else:
            for command, shown in commands(block):
                code, output = typed(command, scratch)
                stated = re.search(r"# exits (\d)", command)
                assert code == (int(stated[1]) if stated else 0), command + output
                assert_shows(output, shown, whole)


@pytest.fixture
def scratch(tmp_path_factory):
    """A file outside the page's folder, with the environment of a shell that has selpred."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with mock.patch.dict(os.environ, PATH=path, COLUMNS="80"):
        yield tmp_path_factory.mktemp("shell") / "environment"


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text())],
    ids=lambda page: page.relative_to(ROOT).as_posix().removeprefix("docs/"),
)
def test_a_pages_examples_run(page, scratch, tmp_path, request):
    def provide(name):
        shutil.copyfile(next(request.getfixturevalue("shared").glob(f"data/*/{name}")), name)

    text = page.read_text()
    fresh = page.stem == "tutorial" or page.parent.name == "guides" or "\n$ selpred demo" in text
    if not fresh:
        shutil.copytree(request.getfixturevalue("demo"), tmp_path, dirs_exist_ok=True)
        os.environ["SELPRED_DB"] = STORE
    run_blocks(text, whole=fresh, scratch=scratch, provide=provide)


@pytest.mark.parametrize(
    ("language", "block", "right"),
    [
        ("console", "$ export A=1; mkdir b; cd b\n$ echo $A; basename $PWD\n1\nb", True),
        ("console", "$ seq 4\n1\n...\n4", True),
        ("console", "$ seq 3\n1\n3", False),
        ("console", "$ seq 3\n1\n2", False),
        ("console", "$ selpred evaluate absent.csv", False),
        ("console", "$ selpred evaluate absent.csv  # exits 1", True),
        ("python", "print(1)\n```\n\n```text\n1", True),
        ("python", "print(1)\n```\n\n```text\n2", False),
        ("pycon", ">>> 1 + 1\n2", True),
        ("pycon", ">>> 1 + 1\n3", False),
    ],
)
def test_a_page_passes_only_if_it_shows_what_happens(scratch, language, block, right):
    with nullcontext() if right else pytest.raises(AssertionError):
        run_blocks(f"```{language}\n{block}\n```\n", whole=True, scratch=scratch)


def test_the_generated_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run `make docs`"


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    readme = PAGES[0].read_text()
    paths = (page.relative_to(ROOT).as_posix() for page in PAGES[1:])
    assert [path for path in paths if path not in readme] == []
