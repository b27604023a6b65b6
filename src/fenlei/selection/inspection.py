"""A look at the table before the search: which columns to leave out, which rows to keep together, what to warn of."""

import dataclasses

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.base.splits import SplitPlan
from fenlei.selection import findings
from fenlei.selection.leaks import likely_leaks
from fenlei.selection.repeats import duplicate_rows, repeated_entities


@dataclasses.dataclass(eq=False)
class Inspection:
    sample: Sample  # without the id columns
    plan: SplitPlan
    id_columns: list[int]
    findings: list[findings.Finding]
    kept_together: str | None  # what the plan's groups are, in words


def _without(sample: Sample, columns: list[int]) -> Sample:
    schema = sample.table.schema
    if not np.isin(schema.feature_columns, columns).any():
        return sample
    if np.isin(schema.feature_columns, columns).all():
        raise ValueError(f"there is nothing to learn from but ids: {', '.join(map(repr, map(schema.name, columns)))}")
    return sample.with_table(sample.table.narrowed(schema.keeping(np.setdiff1d(np.arange(schema.width), columns))))


def inspect(sample: Sample, ids: list[int], ignored: list[int], finds_groups: bool, context: FitContext) -> Inspection:
    """Groups are looked for only where the user has given neither groups nor times."""
    sample, plan, random = _without(sample, ids + ignored), context.plan, context.random()
    found = findings.id_columns([sample.table.schema.name(column) for column in ids if column not in ignored])
    can_group = finds_groups and plan.groups is None and plan.times is None
    copies = duplicate_rows(sample, can_group, random, context.threads)
    entities = repeated_entities(sample, random) if can_group else None
    if copies and entities and entities.id_column is None and _are_alike(copies.groups, entities.groups):
        entities = None  # a value repeats only because its row does
    found += [repeats.finding for repeats in (entities, copies) if repeats]
    if (repeats := entities or copies) and repeats.groups is not None:
        groups = np.zeros(sample.rows.max() + 1, np.int64)
        groups[sample.rows] = repeats.groups
        plan = SplitPlan(groups)
    if entities and entities.id_column is not None:
        sample, ids = _without(sample, [entities.id_column]), [*ids, entities.id_column]
    found += likely_leaks(sample, dataclasses.replace(context, plan=plan))
    kept_together = "duplicate rows" if can_group and not entities else "each group's rows"
    return Inspection(sample, plan, ids, found, None if plan.groups is None else kept_together)


def _are_alike(copies: np.ndarray | None, entities: np.ndarray | None) -> bool:
    return copies is not None and entities is not None and len(np.unique(entities)) > 0.9 * len(np.unique(copies))
