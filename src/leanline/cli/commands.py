"""The commands and their options. Each imports what it needs when it runs, so `--help` is quick."""

import logging
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from leanline.errors import UsageError, require_extra
from leanline.read.options import ReadOptions
from leanline.settings import Settings
from leanline.training.options import RunOptions
from leanline.version import __version__

app = App(
    name="leanline",
    help="Sparse online learning: linear models from click logs, text and streams.",
    version=__version__,
    help_format="plaintext",
    suppress_keyboard_interrupt=False,
    default_parameter=Parameter(negative_iterable=(), show_default=False),
)
app.register_install_completion_command(add_to_startup=False)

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
    explain: Annotated[
        int, Parameter(help="Add the N columns or crosses that moved each row most.")
    ] = 0,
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
    with predictions.open_predictions(scorer, output, keep, sources, None, explain) as writer:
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
    by: Annotated[
        str | None, Parameter(help="Give the metrics for each value of this column, or each day.")
    ] = None,
    against: Annotated[
        Path | None, Parameter(help="Compare with this model on the same rows.")
    ] = None,
    importance: Annotated[
        Switch, Parameter(help="Measure how much the loss rises without each column.")
    ] = False,
    report: Report = None,
    reading: Reading = None,
    json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Score labelled rows without learning."""
    _begin(quiet)
    from leanline.cli import display
    from leanline.read.sources import sources_of
    from leanline.score.evaluation import Evaluation
    from leanline.store import atomic, file

    sources = sources_of(data)
    if report:
        from leanline.report import write_evaluation

        atomic.check_output(report, [model, against, *(source.path for source in sources)])
    scorer = file.load(model).scorer() if report else file.load_scorer(model)
    scorer = scorer.with_labels(label=label) if label else scorer
    other = file.load_scorer(against) if against else None
    evaluation = Evaluation(scorer, negative_rate, by, other, importance, diagnose=bool(report))
    scores = evaluation.run(sources, reading or ReadOptions())
    if report:
        write_evaluation(report, evaluation, scores, sources, str(model))
        logging.getLogger("leanline").info("wrote %s", report)
    print(display.as_json(scores) if json else display.evaluation_text(scores, scorer.plan, by))


@app.command(sort_key=4)
def inspect(
    model: ModelFile,
    /,
    *,
    top: Annotated[int, Parameter(help="How many weights to show.")] = 20,
    json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Show how good a model is, its settings, and the columns and weights that matter most."""
    _begin(quiet)
    from leanline.cli import display
    from leanline.score import insight, wording
    from leanline.store import file

    stored = file.load(model)
    described = insight.describe(stored, max(top, 0))
    if json:
        print(display.as_json(described))
    else:
        print(wording.as_text(*insight.inspection(described, stored.plan)))


@app.command(sort_key=5)
def export(
    model: ModelFile,
    /,
    *data: Annotated[str, Parameter(help="Labelled rows on which to measure --max-weights.")],
    output: Annotated[
        Path, Output, Parameter(help="A .parquet, .py, .sql, .onnx, .csv or .json file.")
    ],
    max_weights: Annotated[
        int | None, Parameter(help="Keep the N weights with most evidence.")
    ] = None,
    dialect: Annotated[
        Literal["duckdb", "postgresql", "spark"] | None,
        Parameter(help="Of a .sql file. Only spark differs from the default."),
    ] = None,
    reading: Reading = None,
    json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Write a model that only scores (.parquet, .py, .sql, .onnx), or its weights (.csv, .json)."""
    _begin(quiet)
    from leanline.cli import display
    from leanline.export import export
    from leanline.read.sources import sources_of
    from leanline.score import wording
    from leanline.store import atomic, file

    sources = sources_of(data) if data else []
    atomic.check_output(output, [model, *(source.path for source in sources)], overwrite=True)
    stored = file.load(model)
    found = export(stored, output, max_weights, dialect, sources, reading or ReadOptions())
    kept = f"wrote {found['nonzeros']:,} of {found['all_nonzeros']:,} weights to {output}"
    if json:
        print(display.as_json(found))
    elif data:
        is_cut = found["nonzeros"] < found["all_nonzeros"]
        cost = wording.beside_another(found, stored.plan.loss, "the whole model") if is_cut else []
        print(wording.as_text([kept, wording.scores_text(found, stored.plan.loss), *cost], []))
    else:
        hint = ". Name labelled data too, to see what that costs" if max_weights else ""
        logging.getLogger("leanline").info("%s%s", kept, hint)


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
