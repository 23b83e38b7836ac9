"""Run a benchmark of leanline beside its peers. `clicks` is the main one."""

import argparse
import importlib
import tempfile
from pathlib import Path

BENCHMARKS = [
    "clicks",
    "defaults",
    "exports",
    "methods",
    "size",
    "library",
    "matrix",
    "startup",
    "serve",
    "spark",
    "quality",
    "boosted",
    "soak",
    "fuzz",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("name", nargs="?", default="clicks", choices=BENCHMARKS)
parser.add_argument("--rows", type=int, default=5_000_000, help="of the click log, or the soak")
parser.add_argument("--repeats", type=int, default=3, help="the best of these is reported")
parser.add_argument("--only", default="", help="run only the parts whose titles hold this")
parser.add_argument(
    "--work",
    type=Path,
    default=Path(tempfile.gettempdir()) / "leanline-benchmarks",
    help="where generated data is kept (7 GB)",
)
parser.add_argument("--data", type=Path, help="for `quality` and `boosted`: a folder of real tasks")
parser.add_argument("--seconds", type=int, default=600, help="for `fuzz`")
options = parser.parse_args()
options.work.mkdir(parents=True, exist_ok=True)
importlib.import_module(f"benchmarks.{options.name}").main(options)
