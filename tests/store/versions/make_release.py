"""Write a store, its export and their sources with a release's own command. See README.md."""

import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
VIEWS = "runs outcomes signals tags texts forecasts labels resolved_labels results".split()  # noqa: SIM905


def table(header, rows):
    return "\n".join([header, *rows, ""])


FILES = {
    "answers.csv": table(
        "id,model,git_commit,date,topic,prediction,truth,confidence,prompt",
        (
            f"q{i},small,4f2a9c1,2026-01-05,{'law' if i % 3 else 'art'},{'AB'[i % 2]},"
            f"{'AB'[(i + (i % 7 == 0)) % 2]},0.{10 + i},Synthetic prompt {i}."
            for i in range(60)
        ),
    ),
    # Later releases read these in other ways.
    "binary.csv": table(
        "id,y_true,y_prob,y_pred", (f"{i},{i % 2},0.{2 + 6 * (i % 2)},{i % 2}" for i in range(8))
    ),
    "indexed.csv": table(
        ",prediction,truth,confidence", (f"{7 - i},A,{'AB'[i % 2]},0.{i + 1}" for i in range(8))
    ),
    "math.csv": table(
        "id,prediction,truth,confidence", [*(f"{i},{i},{i},0.9" for i in range(30)), "30,2.5,3,0.1"]
    ),
    "noise.csv": table(
        "id,prediction,truth,confidence", ["1,0.30000000000000004,0.3,0.9", "2,1,2,0.2"]
    ),
    "gaussians.csv": table("id,mean,sd,outcome", ["x,1,2,2.5", "y,0,1,"]),
    "judged.csv": table("id,judge", ["p,PASS", "q,FAIL", "r,UNKNOWN"]),
    "labels.csv": table("id,annotator,label", ["p,synthetic,PASS", "q,synthetic,PASS"]),
}
COMMANDS = [
    "ingest answers.csv --keep-text",
    *(f"ingest {name}.csv --dataset {name}" for name in ("binary", "math", "noise", "gaussians")),
    "ingest indexed.csv",
    "ingest judged.csv --dataset essays",
    "ingest labels.csv --kind labels --run judged",
    "split answers",
    "tag answers level=hard",
    "derive doubled 2*confidence",
    "calibrate chance answers --feature confidence --method platt --resamples 0",
    "evaluate answers --signal chance --metric accuracy --metric aurc --resamples 0 --save",
    "export export",
]


def write(selpred, name, folder):
    def run(*words):
        return subprocess.run([selpred, *words], cwd=folder, check=True, stdout=subprocess.PIPE)

    for file, text in FILES.items():
        (folder / file).write_text(text)
    for command in COMMANDS:
        run(*command.split())
    views = {
        view: json.loads(run("sql", f"FROM {view} ORDER BY ALL", "--format", "json").stdout)["rows"]
        for view in VIEWS
    }
    (folder / "views.json").write_text(json.dumps(views))
    (folder / "commands.json").write_text(json.dumps(COMMANDS))
    with tarfile.open(HERE / f"{name}.tar.xz", "w:xz") as archive:
        for path in sorted(folder.iterdir()):
            archive.add(path, path.name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(*sys.argv[1:], Path(scratch))
