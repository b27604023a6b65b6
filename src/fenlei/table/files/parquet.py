"""Parquet, whose columns come with their types."""

import polars as pl

from fenlei.table.files.columns import Cells
from fenlei.table.files.expectations import Expectations
from fenlei.table.files.limits import DEEPEST_NESTING, check_shape


def read_parquet(data: bytes, expectations: Expectations) -> Cells:
    """As in JSON, a struct's fields become columns, and a list becomes its items with spaces between."""
    try:
        table = pl.scan_parquet(data)
        rows = table.select(pl.len()).collect().item()
        for _ in range(DEEPEST_NESTING):
            if not (structs := [name for name, dtype in table.collect_schema().items() if dtype == pl.Struct]):
                break
            table = table.unnest(structs, separator=".")
        else:
            raise ValueError(f"it is nested more than {DEEPEST_NESTING} levels deep, which is the limit")
        schema = table.collect_schema()
        check_shape(rows, len(schema), len(data))
        lists = [name for name, dtype in schema.items() if dtype.is_nested()]
        frame = table.with_columns(pl.selectors.by_name(lists).cast(pl.List(pl.String)).list.join(" ")).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise ValueError(f"it cannot be read as Parquet ({str(error).partition('\n')[0]})") from None
    frame.columns = expectations.name_columns(frame.columns)
    return Cells(frame, declares_types=True)
