"""The commands and their options. Each imports what it needs when it runs, so `--help` is quick."""

import logging
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from leanline import __version__
from leanline.errors import UsageError, require_extra
from leanline.read.options import ReadOptions
from leanline.settings import Settings
from leanline.training.options import RunOptions

app = App(
    name="leanline",
    help="Sparse online learning: linear models from click logs, text and streams.",
    version=__version__,
    help_format="plaintext",
    suppress_keyboard_interrupt=False,
    default_parameter=Parameter(negative_iterable=(), show_default=False),
)

Data = Annotated[
    str, Parameter(required=True, help="Files, folders, globs, or - for standard input.")
]
ModelFile = Annotated[Path, Parameter(help="A saved model, or a .parquet export.")]
Learning = Annotated[Settings | None, Parameter(name="*", group="Settings")]
Running = Annotated[RunOptions | None, Parameter(name="*", group="This run")]
Reading = Annotated[ReadOptions | None, Parameter(name="*", group="Reading")]
Report = Annotated[Path | None, Parameter(help="Write a self-contained HTML page to this file.")]
Switch = Annotated[bool, Parameter(negative=())]
Quiet = Annotated[Switch, Parameter(help="Show only warnings and errors.")]
Json = Annotated[Switch, Parameter(help="Print the result as one JSON object.")]
Output = Parameter(name=["--output", "-o"])


def _begin(quiet: bool) -> None:
    logging.getLogger("leanline").setLevel(logging.WARNING if quiet else logging.INFO)


@app.command(sort_key=1)
def train(
    *data: Data,
    run: Running = None,
    settings: Learning = None,
    reading: Reading = None,
    json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Learn a model in one pass."""
    _begin(quiet)
    from leanline.cli.train import run_training

    run_training(data, run or RunOptions(), settings or Settings(), reading or ReadOptions(), json)


@app.command(sort_key=2)
def predict(
    model: ModelFile,
    /,
    *data: Data,
    output: Annotated[Path | None, Output, Parameter(help="A .csv or .parquet file.")] = None,
    keep: Annotated[tuple[str, ...], Parameter(help="Copy this column through. Repeatable.")] = (),
    reading: Reading = None,
    quiet: Quiet = False,
) -> None:
    """Write a prediction for each row, as CSV on standard output."""
    _begin(quiet)
    from leanline.read.sources import sources_of
    from leanline.score import predictions, scoring
    from leanline.store import atomic, file

    sources = sources_of(data)
    if output:
        atomic.check_output(output, [model, *(source.path for source in sources)])
    scorer = file.load_scorer(model)
    with predictions.open_predictions(scorer, output, keep, sources) as writer:
        scoring.write_predictions(scorer, sources, reading or ReadOptions(), writer)


@app.command(sort_key=3)
def evaluate(
    model: ModelFile,
    /,
    *data: Data,
    label: Annotated[
        str | None, Parameter(help="The label column, if it has another name here.")
    ] = None,
    negative_rate: Annotated[
        float, Parameter(help="The share of its negatives that this data kept.")
    ] = 1.0,
    report: Report = None,
    reading: Reading = None,
    json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Score labelled rows without learning."""
    _begin(quiet)
    from leanline.cli import display
    from leanline.read.sources import sources_of
    from leanline.score import insight, scoring
    from leanline.store import atomic, file

    sources = sources_of(data)
    if report:
        from leanline.report import write_report

        atomic.check_output(report, [model, *(source.path for source in sources)])
    scorer = file.load_scorer(model)
    scorer = scorer.with_label(label) if label else scorer
    metrics, skipped = scoring.evaluate(scorer, sources, reading or ReadOptions(), negative_rate)
    scores = metrics.summary() | {"skipped": skipped}
    if report:
        write_report(
            report,
            insight.describe(file.load(model), 30),
            scores | {"calibration": metrics.calibration()},
        )
    print(display.as_json(scores) if json else display.scores_text(scores, scorer.plan.loss))


@app.command(sort_key=4)
def inspect(
    model: ModelFile,
    /,
    *,
    top: Annotated[int, Parameter(help="How many weights to show.")] = 20,
    json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Show a model's settings, columns, size, and the weights that matter most."""
    _begin(quiet)
    from leanline.cli import display
    from leanline.score import insight
    from leanline.store import file

    stored = file.load(model)
    described = insight.describe(stored, max(top, 0))
    if json:
        print(display.as_json(described))
    else:
        display.show_model(described, stored.plan.loss)


@app.command(sort_key=5)
def export(
    model: ModelFile,
    /,
    *,
    output: Annotated[Path, Output, Parameter(help="A .parquet, .csv or .json file.")],
    max_weights: Annotated[
        int | None, Parameter(help="Keep the N weights with most evidence.")
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Write a small scoring model (.parquet), or the weights by name (.csv, .json)."""
    _begin(quiet)
    from leanline.store import atomic, file
    from leanline.store.export import export

    atomic.check_output(output, [model], overwrite=True)  # which `export` judges
    export(file.load(model), output, max_weights)


@app.command(sort_key=6)
def compare(
    *data: Data,
    plot: Annotated[
        Path | None, Parameter(help="Draw the curves to this .png or .svg file.")
    ] = None,
    shuffle: Annotated[bool | None, Parameter(help="As in train.")] = None,
    seed: Annotated[int, Parameter(help="The seed of the shuffle.")] = 0,
    settings: Learning = None,
    reading: Reading = None,
    json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Run the methods side by side: accuracy against model size."""
    _begin(quiet)
    from leanline.cli import display
    from leanline.compare import compare_methods
    from leanline.read.sources import sources_of
    from leanline.store.atomic import check_output

    sources = sources_of(data)
    if plot:
        require_extra("plot", "jinja2", "matplotlib")
        from leanline.report.charts import draw_comparison

        if plot.suffix.lower() not in (".png", ".svg"):
            raise UsageError(f"--plot {plot}: the name must end in .png or .svg")
        check_output(plot, [source.path for source in sources])
    with display.Progress() as progress:
        comparison = compare_methods(
            sources,
            settings or Settings(),
            reading or ReadOptions(),
            RunOptions(shuffle=shuffle, seed=seed),
            progress.count,
        )
    if plot:
        draw_comparison(plot, comparison)
    if json:
        print(display.as_json(comparison))
    else:
        display.show_comparison(comparison)


@app.command(sort_key=7)
def serve(
    model: ModelFile,
    /,
    *,
    host: Annotated[
        str, Parameter(help="The address to listen on. Default: 127.0.0.1.")
    ] = "127.0.0.1",
    port: Annotated[int, Parameter(help="Default: 8000. With 0, any free port.")] = 8000,
    quiet: Quiet = False,
) -> None:
    """Score over HTTP, and follow the model file as it changes."""
    _begin(quiet)
    require_extra("serve", "starlette", "uvicorn", "prometheus_client")
    from leanline.serve.server import run_server

    run_server(model, host, port)
