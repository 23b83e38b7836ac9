"""Every method's time on the click log, and on a tenth of it, which has far fewer features."""

from benchmarks.clicklog import click_log
from benchmarks.timing import LEANLINE, best_processes, show

SPARSITY = {
    "ftrl": ["--l1", "1"],
    "rda": ["--l1", "2e-7"],
    "fobos": ["--l1", "2e-7"],
    "truncated-gradient": ["--l1", "2e-7", "--every", "10"],
    "simple-truncation": ["--threshold", "0.01", "--every", "10"],
    "subgradient": ["--l1", "2e-7"],
    "sgd": [],
}


def main(options) -> None:
    def timed(data):
        common = [
            *LEANLINE,
            "train",
            data,
            "-o",
            str(options.work / "ours.model"),
            "--json",
            "--learning-rate",
            "0.05",
            "--beta",
            "1",
        ]
        return best_processes(
            {m: [*common, "--method", m, *flags] for m, flags in SPARSITY.items()}, options.repeats
        )

    small, large = (
        timed(click_log(options.work, rows, "vw")) for rows in (options.rows // 10, options.rows)
    )
    rows = [
        [
            name,
            f"{p.seconds:.2f}",
            f"{p.seconds / large['ftrl'].seconds:.2f}×",
            f"{p.seconds / small[name].seconds:.1f}×",
            p.json["loss"],
            f"{p.json['nonzeros']:,}",
        ]
        for name, p in large.items()
    ]
    features = [f"{found['ftrl'].json['features']:,}" for found in (small, large)]
    show(
        f"Methods, with {' and '.join(features)} features",
        ["", "seconds", "of FTRL's", "of a tenth's", "progressive log loss", "non-zeros"],
        rows,
    )
