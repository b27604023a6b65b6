"""How large a file may be. Memory stays in proportion to the file's size, however tightly it is packed."""

MOST_COLUMNS = 100_000
LONGEST_CELL = 10_000_000  # bytes
DEEPEST_NESTING = 32
TOO_DEEP = f"it is nested more than {DEEPEST_NESTING} levels deep, which is the limit"
_ALWAYS_ALLOWED = 250_000_000  # unpacked bytes, and cells
_MOST_GROWTH = 200


def _most_unpacked(file_size: int) -> int:
    return max(_ALWAYS_ALLOWED, _MOST_GROWTH * file_size)


def check_unpacked(size: int, file_size: int) -> None:
    if size > (limit := _most_unpacked(file_size)):
        raise ValueError(f"it unpacks to more than {limit:,} bytes, the limit for a file of its size")


def check_shape(rows: int, columns: int, file_size: int, cell_cost: int = 1) -> None:
    """Call this before the cells are allocated."""
    if columns > MOST_COLUMNS:
        raise ValueError(f"it has {columns:,} columns, and the limit is {MOST_COLUMNS:,}")
    if rows * columns > (limit := _most_unpacked(file_size) // cell_cost):
        raise ValueError(f"it has {rows:,} × {columns:,} cells, and the limit for a file of its size is {limit:,}")
