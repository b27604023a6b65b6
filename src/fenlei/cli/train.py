"""`fenlei train`."""

import re
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from fenlei.cli.options import TARGET_HELP, AsJson, Cluster, Data, Encoding, Formats, Header, Report, Sheet, items
lazy from fenlei.cli import display
lazy from fenlei.cli.files import DataFile, check_output
lazy from fenlei.cli.leaderboard import live_leaderboard
lazy from fenlei.cluster.connection import connect
lazy from fenlei.selection.auto import AutoClassifier
lazy from fenlei.selection.description import describe
lazy from fenlei.storage.model_file import save
lazy from fenlei.table.files.expectations import find_column

_PACKED = re.compile(r"\.(gz|bz2|xz|zip)$")
_METRIC_ALIASES = {"auc": "roc_auc", "logloss": "log_loss", "ap": "average_precision"}


def _search(metavar: str, words: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=words, rich_help_panel="The search")


def _columns(metavar: str, words: str) -> Any:
    return typer.Option(metavar=metavar, help=words, rich_help_panel="The columns")


def train(
    context: typer.Context,
    data: Data,
    target: Annotated[str, typer.Option(metavar="COLUMN", help=TARGET_HELP)],
    out: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="By default, DATA's name with .fenlei, here.", readable=False)
    ] = None,
    report: Report = None,
    as_json: AsJson = False,
    budget: Annotated[float, _search("SECONDS", "The most time to spend.")] = 60,
    trials: Annotated[int | None, _search("N", "Try N candidates, in place of a budget: a repeatable run.")] = None,
    seed: Annotated[int, _search("N", "For the folds and the models.")] = 0,
    models: Annotated[str | None, _search("A,B", "The families to try; by default all.")] = None,
    metric: Annotated[
        str, _search("NAME", "log_loss, roc_auc, average_precision, f1, accuracy or balanced_accuracy.")
    ] = "log_loss",
    positive: Annotated[str | None, _search("LABEL", "The class that F1 and average precision are for.")] = None,
    costs: Annotated[
        list[str] | None, _search("LABEL=COST", "What it costs to get a row of a class wrong; by default 1.", "--cost")
    ] = None,
    max_predict_time: Annotated[float | None, _search("SECONDS", "The most time to predict 1,000 rows.")] = None,
    ignore: Annotated[list[str] | None, _columns("A,B", "Columns not to learn from.")] = None,
    ids: Annotated[str | None, _columns("A,B", "The id columns, or ''; found if not given.")] = None,
    weight: Annotated[str | None, _columns("COLUMN", "Each row's weight.")] = None,
    group: Annotated[str | None, _columns("COLUMN", "Rows to hold out together, or ''; found if not given.")] = None,
    time: Annotated[str | None, _columns("COLUMN", "Score each fold on later rows than it learned from.")] = None,
    cluster: Cluster = None,
    formats: Formats = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    header: Header = None,
) -> None:
    """Try models on a table, save a blend of the best, and say how well it will do."""
    source = DataFile(data, formats or [], sheet, encoding, header)
    out = out or Path(f"{'model' if source.path == '-' else Path(_PACKED.sub('', source.path)).stem}.fenlei")
    for path in filter(None, (out, report)):
        check_output(path, source.path)
    if report and report.resolve() == out.resolve():
        raise ValueError(f"--report and --out are both {out}")
    client = context.with_resource(connect(cluster)) if cluster else None
    unused = [name for listed in ignore or () for name in (listed, *(items(listed) or ()))]
    table = source.for_training(target, unused, client)
    if table.names == [table.target]:
        raise ValueError(f"{source.path} has no column to learn from besides the target")

    def feature(name: str) -> str:
        if (found := find_column(table.names, name)) == table.target:
            raise ValueError(
                f"{found!r} is the target, so it cannot also be an id, a weight, a group, a time or ignored"
            )
        return found

    def features(listed: str) -> list[str]:
        """A name may itself hold a comma."""
        return [*map(feature, [listed] if listed in table.names else items(listed) or [])]

    ignored = [name for listed in ignore or () for name in features(listed)] + [
        *map(feature, filter(None, (weight, group)))
    ]
    metric = metric.strip().lower().replace("-", "_").replace(" ", "_")
    model = AutoClassifier(
        budget,
        items(models),
        _METRIC_ALIASES.get(metric, metric),
        trials=trials,
        positive=positive,
        costs=dict(map(_cost, costs)) if costs else None,
        max_predict_time=max_predict_time,
        ignore=ignored or None,
        id_columns="auto" if ids is None else features(ids),
        find_groups=group != "",
        random_state=seed,
    )
    by_row = [table.column(feature(name)) if name else None for name in (weight, group, time)]
    with live_leaderboard() as watch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The search was interrupted")  # a finding says so
        model.fit(table.features, table.labels, *by_row, client=client, watch=watch)
    model.findings_ = table.notes + model.findings_
    save(model, out)
    if report:
        model.report(report, command=context.obj)
    description = describe(model) | {"file": str(out)}
    display.print_json(description) if as_json else display.print_model(description)


def _cost(option: str) -> tuple[str, float]:
    label, _, cost = option.rpartition("=")
    try:
        return label, float(cost if label else "")
    except ValueError:
        raise ValueError(f"--cost takes LABEL=COST, not {option!r}") from None
