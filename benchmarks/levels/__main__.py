"""python -m benchmarks.levels [NAME...] [--effort SHARE]: print the table of measured levels."""

from __future__ import annotations

import argparse
import importlib
import pkgutil

from benchmarks import levels

found = pkgutil.iter_modules(levels.__path__)
names = [module.name for module in found if not module.name.startswith("_")]
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"Default: {', '.join(names)}.")
parser.add_argument("--effort", type=float, default=1.0, help="The share of the trials to run.")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(names):
    parser.error(f"no rows named {', '.join(unknown)}. There are: {', '.join(names)}.")

print("| Method | Scenario | Event | Rate | Target | Trials |\n|---|---|---|--:|---|--:|")
for name in arguments.names or names:
    for level in importlib.import_module(f"benchmarks.levels.{name}").rows(arguments.effort):
        print(f"| {' | '.join(level.cells())} |", flush=True)
