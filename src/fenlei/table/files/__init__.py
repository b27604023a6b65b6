"""Files as users have them, read into Polars frames. docs/files.md gives the rules."""

lazy from fenlei.table.files.reading import read_table

__all__ = ["read_table"]
