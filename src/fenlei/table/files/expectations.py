"""What is known about a file before it is opened: a model's columns and formats, and the user's options."""

import contextlib
import dataclasses
import difflib
import functools
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from fenlei.table.cells import Kind
from fenlei.table.files.marks import MISSING_STRINGS
from fenlei.table.schema import Schema

_BY_KIND = {
    Kind.NUMBER: "number",
    Kind.BOOLEAN: "boolean",
    Kind.DATE: "%Y-%m-%d",
    Kind.CATEGORY: "string",
    Kind.TEXT: "string",
    Kind.IGNORED: "verbatim",
}


def plain_name(name: str) -> str:
    """The same for column names that differ only in case, spacing or underscores."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def find_column(names: Sequence[str], wanted: str) -> str:
    """A column by its name, or else by its position counted from 1, where −1 is the last."""
    if wanted in names:
        return wanted
    by_plain_name = {plain_name(name): name for name in names}
    if plain_name(wanted) in by_plain_name:
        return by_plain_name[plain_name(wanted)]
    if re.fullmatch(r"-?\d+", wanted):
        if not 1 <= abs(position := int(wanted)) <= len(names):
            raise ValueError(f"there is no column {wanted}: positions run from 1 to {len(names)}, and -1 is the last")
        return names[position - (position > 0)]
    near = difflib.get_close_matches(plain_name(wanted), by_plain_name, 1, 0.5)
    listed = ", ".join(map(repr, names[:12])) + ", …" * (len(names) > 12)
    hint = f"did you mean {by_plain_name[near[0]]!r}?" if near else f"the columns are {listed}"
    raise ValueError(f"there is no column {wanted!r}; {hint}")


@dataclasses.dataclass
class Expected:
    """What is known about one of a file's columns."""

    name: str
    format: str | None
    is_override: bool  # whether the user gave the format
    is_needed: bool  # or else no cell of it is a reason to refuse the file
    may_be_integers: bool  # for one that is not needed: unless it held strings in training


@dataclasses.dataclass
class Expectations:
    model: Any = None
    given: dict[str, str] = dataclasses.field(default_factory=dict)  # the user's formats, by name or position
    header: bool | None = None
    unused: Sequence[str] = ()  # by name or position; one that the file lacks is passed over

    @property
    def schema(self) -> Schema | None:
        return None if self.model is None else self.model.schema_

    @functools.cached_property
    def stored(self) -> dict[str, str | None]:
        """The model's format for each column that it knows. Where it has stored none, the kind implies one."""
        if (schema := self.schema) is None:
            return {}
        formats: dict[str, str | None] = {name: spelling or None for name, spelling in schema.formats.items()}
        for column, name in enumerate(schema.names or []):
            kind = schema.kind(column)
            if kind in (Kind.CATEGORY, Kind.IGNORED) and not _is_parsed(formats.get(name), kind):
                is_level = kind == Kind.CATEGORY and not MISSING_STRINGS.isdisjoint(schema.categories[column].levels)
                formats[name] = "verbatim" if is_level else _BY_KIND[kind]
            elif not formats.get(name):
                formats[name] = schema.spellings.get(column) or _BY_KIND.get(kind)
        if not MISSING_STRINGS.isdisjoint(getattr(self.model, "classes_", ())):
            formats |= {name: "verbatim" for name, spelling in formats.items() if spelling == "label"}
        return formats

    @functools.cached_property
    def known_names(self) -> dict[str, str]:
        """The names that a header may be expected to hold, by their plain names."""
        by_name = [name for name in self.given if not re.fullmatch(r"-?\d+", name)]
        return {plain_name(name): name for name in self.stored or by_name}

    def name_columns(self, header: Sequence[str]) -> list[str]:
        """A header's cells as distinct names, spelled as the model spells them."""
        names = [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in header]
        taken = set(names)
        distinct: dict[str, None] = {}
        for position, name in enumerate(names, 1):
            if self.stored and name not in self.stored and self.known_names.get(plain_name(name), name) not in taken:
                name = self.known_names[plain_name(name)]
            while not name or name in distinct:
                name = f"{name or 'column'}_{position}"
            distinct[name] = None
        return list(distinct)

    def fits_by_position(self, width: int) -> list[str]:
        """Without a header, a file has the training file's columns, or those less the target. Their names, if so."""
        if self.schema is None or self.schema.names is None:
            return []
        return next((names for names in (self.schema.names, list(self.schema.formats)) if len(names) == width), [])

    def name_by_position(self, width: int) -> list[str]:
        if self.schema is None or self.schema.names is None:
            return self.name_columns([""] * width)
        if not (names := self.fits_by_position(width)):
            raise ValueError(f"it has no header, and {width} columns where the model has {self.schema.width}")
        return names

    def of_columns(self, names: Sequence[str]) -> list[Expected]:
        overrides = {find_column(names, column): spelling for column, spelling in self.given.items()}
        unused = set()
        for column in self.unused:
            with contextlib.suppress(ValueError):
                unused.add(find_column(names, column))
        if (schema := self.schema) is None:
            return [Expected(name, overrides.get(name), name in overrides, name not in unused, False) for name in names]
        kinds = dict(zip(schema.names or names, map(Kind, schema.kinds.tolist()), strict=False))
        stored = self.stored if schema.names else {name: _BY_KIND.get(kind) for name, kind in kinds.items()}
        needed = {name for name, kind in kinds.items() if kind not in (Kind.IGNORED, Kind.EMPTY)}
        needed = (needed | overrides.keys()) - unused
        return [
            Expected(
                name,
                overrides.get(name, stored.get(name)),
                name in overrides,
                name in needed,
                name not in needed and schema.formats.get(name, "number") == "number",
            )
            for name in names
        ]


def _is_parsed(spelling: str | None, kind: Kind) -> bool:
    """Whether a category's levels are numbers or dates, which the file must be parsed to match."""
    return kind == Kind.CATEGORY and spelling not in (None, "string", "category", "verbatim")
