"""Tallying one node's rows by one feature: the step that every exact tree learner repeats.

`load_classes` lines up the node's labels and weights. For each feature, `gather` fetches the keys, `bin_keys` maps them
to bins that keep their order, and `tally` sums the weights by bin and class. Nothing is ever sorted. Bins may be empty.

Classes are renumbered in each node, since deep nodes hold few. A number target is scaled to t in [0, 1] and counts
as two classes with the weights w (1 − t) and w t, which makes its squared error a multiple of their Gini impurity.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fenlei.compute.jit import inline
from fenlei.compute.masks import count_ones
from fenlei.compute.search import find
from fenlei.compute.vectors import convert, largest, load, maximum, minimum, smallest, splat, store, total, where
from fenlei.table.ranks import Keys, Ranks

FEW_ROWS = 32  # up to here, comparing all pairs of keys is the quickest way to rank them
_LANES = 8
_SCATTERED = 24  # a node with less than this part of the rows reads keys by row, which then share cache lines
_MOST_COPIED_SUMS = 256
_TURNS = np.arange(_LANES, dtype=np.int32) % 4
_NO_KEY = 2**31 - 1
_WHOLE_X_LOG_X = np.arange(2048) * np.log2(np.arange(2048).clip(1))


class Targets(NamedTuple):
    """By row of the table. Either `classes` or `numbers` is empty, and so is `repeats` where no limit counts rows."""

    classes: np.ndarray
    numbers: np.ndarray
    weights: np.ndarray
    repeats: np.ndarray


class Bench(NamedTuple):
    """One thread's scratch space. An *entry* is a row of the node or, for a sparse feature, a stored cell."""

    labels: np.ndarray  # by place in the node
    weights: np.ndarray
    shares: np.ndarray  # t of a number target
    places: np.ndarray  # by row: its place in the node, if it is there
    keys: np.ndarray  # by entry
    bins: np.ndarray
    entry_places: np.ndarray
    slots: np.ndarray  # in `sums`
    local_classes: np.ndarray  # by class
    totals: np.ndarray  # by the node's own class
    sums: np.ndarray  # [bins, width]
    counts: np.ndarray  # by bin
    marks: np.ndarray  # a bit for each key, then a bit for each word of those; zero between uses
    marks_before: np.ndarray


def most_bins(ranks: Ranks) -> int:
    return max(min(ranks.most_keys, ranks.row_count + 1), FEW_ROWS) + _LANES


def new_bench(ranks: Ranks, class_count: int) -> Bench:
    rows, width, words = ranks.row_count + 2 * _LANES, class_count + 4, ranks.most_keys // 64 + 1
    labels, places, keys, bins, entry_places, slots = np.zeros((6, rows), np.int32)
    weights, shares = np.empty((2, rows))
    by_class = np.empty(width, np.int32), np.empty(width)
    by_bin = np.empty(most_bins(ranks) * width + 4 * _MOST_COPIED_SUMS), np.empty(most_bins(ranks))
    by_word = np.zeros(words + words // 64 + 1, np.uint64), np.empty(words, np.int32)
    return Bench(labels, weights, shares, places, keys, bins, entry_places, slots, *by_class, *by_bin, *by_word)


@inline
def x_log_x(x: float) -> float:
    """In bits; 0 up to x = 0."""
    whole = np.uint64(min(max(x, 0.0), len(_WHOLE_X_LOG_X) - 1.0))
    return _WHOLE_X_LOG_X[whole] if x <= whole else x * np.log2(x)


@inline
def width_for(class_count: int) -> int:
    """The length of a row of `sums`: two, or whole vectors."""
    return 2 if class_count <= 2 else (class_count + 3) & -4


@inline
def _clear_sums(bench: Bench, entries: int, size: int) -> int:
    """With few bins, rows take turns among four copies of the sums, so that none waits for the last one's store.

    Returns how far apart the copies are, or 0 if there is only one.
    """
    size = (size + 3) & -4
    copy = size if size <= _MOST_COPIED_SUMS and 4 * size < entries else 0
    for at in range(0, size + 3 * copy, 4):
        store(bench.sums, at, splat(0.0, 4))
    return copy


@inline
def _add_copies(bench: Bench, copy: int) -> None:
    for at in range(0, copy, 4):
        others = load(bench.sums, at + copy, 4) + load(bench.sums, at + 2 * copy, 4)
        store(bench.sums, at, load(bench.sums, at, 4) + load(bench.sums, at + 3 * copy, 4) + others)


@inline
def _tally_dense(bench: Bench, entries: int, bins: int, width: int, stride: int) -> None:
    """Sum the weights by bin and class, in whole vectors: the padding has no weight. A `stride` of 0 ignores bins."""
    copy = _clear_sums(bench, entries, bins * width)
    store(bench.bins, entries, splat(np.int32(0), _LANES))
    turns = load(_TURNS, 0, _LANES) * copy
    for first in range(0, entries, _LANES):
        slots = load(bench.bins, first, _LANES) * stride + load(bench.labels, first, _LANES) + turns
        store(bench.slots, first, slots)
    for first in range(0, entries, 4):
        for turn in range(4):
            bench.sums[np.uint32(bench.slots[np.uint64(first + turn)])] += bench.weights[np.uint64(first + turn)]
    _add_copies(bench, copy)


@inline
def load_classes(bench: Bench, targets: Targets, rows: np.ndarray, by_class: np.ndarray) -> tuple[int, float]:
    """Sum the weights into `by_class`. Returns how many classes the node holds, and its weight."""
    for place in range(len(rows)):
        bench.labels[place], bench.weights[place] = targets.classes[rows[place]], targets.weights[rows[place]]
    store(bench.labels, len(rows), splat(np.int32(0), _LANES))
    store(bench.weights, len(rows), splat(0.0, _LANES))
    if len(by_class) == 2:  # in registers, where a sum need not wait for the last one's store
        first = second = splat(0.0, _LANES)
        for place in range(0, len(rows), _LANES):
            weights = load(bench.weights, place, _LANES)
            of_second = weights * convert(load(bench.labels, place, _LANES), np.float64)
            first, second = first + (weights - of_second), second + of_second
        by_class[0], by_class[1] = total(first), total(second)
    else:
        _tally_dense(bench, len(rows), 1, len(by_class), 0)
        for label in range(len(by_class)):
            by_class[label] = bench.sums[label]
    present, weight = 0, 0.0
    for label in range(len(by_class)):
        bench.local_classes[label], bench.totals[np.uint64(present)] = present, by_class[label]
        present += by_class[label] > 0
        weight += by_class[label]
    store(bench.totals, present, splat(0.0, 4))
    for place in range(len(rows) if 1 < present < len(by_class) else 0):
        bench.labels[place] = bench.local_classes[np.uint32(bench.labels[place])]
    return present, weight


@inline
def load_numbers(bench: Bench, targets: Targets, rows: np.ndarray) -> tuple[float, float, float]:
    """Returns the node's weight, and its targets' mean and range."""
    least, most, low, high = np.inf, -np.inf, 0.0, 0.0
    for place in range(len(rows)):
        number = targets.numbers[rows[place]]
        bench.shares[place], bench.weights[place] = number, targets.weights[rows[place]]
        least, most = min(least, number), max(most, number)
    scale = 1 / (most - least) if most > least else 0.0
    for place in range(len(rows)):
        share = (bench.shares[place] - least) * scale
        bench.shares[place] = share
        low += bench.weights[place] * (1 - share)
        high += bench.weights[place] * share
    bench.totals[0], bench.totals[1] = low, high
    return low + high, least + high / (low + high) * (most - least), most - least


@inline
def note_places(bench: Bench, keys: Keys, rows: np.ndarray) -> None:
    for place in range(len(rows) if len(keys.zero_keys) else 0):
        bench.places[rows[place]] = place


@inline
def _gather_dense(cells: np.ndarray, keys: Keys, feature: int, rows: np.ndarray, out: np.ndarray) -> None:
    size = keys.row_count * len(keys.is_category)
    by_row = len(cells) > size and _SCATTERED * len(rows) < keys.row_count
    if by_row:
        for place in range(len(rows)):
            out[place] = cells[np.uint64(size + feature + len(keys.is_category) * rows[place])]
    else:
        column = cells[feature * keys.row_count :]
        for place in range(len(rows)):
            out[place] = column[rows[place]]


@inline
def _gather_sparse(bench: Bench, keys: Keys, feature: int, rows: np.ndarray) -> int:
    """The stored cells, then one entry with place −1 for all the zeros, if there are any."""
    first, stop, count = keys.entry_bounds[feature], keys.entry_bounds[feature + 1], 0
    if stop - first > 16 * len(rows):
        for place in range(len(rows)):
            entry = find(keys.entry_rows, first, stop, np.int32(rows[place]))
            bench.keys[count], bench.entry_places[count] = keys.entry_keys[entry], place
            count += keys.entry_rows[entry] == rows[place]
    else:
        for entry in range(first, stop):
            place = bench.places[np.uint32(keys.entry_rows[entry])]
            if place < len(rows) and rows[place] == keys.entry_rows[entry]:
                bench.keys[count], bench.entry_places[count] = keys.entry_keys[entry], place
                count += 1
    bench.keys[count], bench.entry_places[count] = keys.zero_keys[feature], -1
    return count + (count < len(rows))


@inline
def gather(bench: Bench, keys: Keys, feature: int, rows: np.ndarray) -> int:
    """Fill `bench.keys`. Returns the count of entries."""
    if feature >= len(keys.is_category):
        return _gather_sparse(bench, keys, feature - len(keys.is_category), rows)
    if len(keys.narrow):
        _gather_dense(keys.narrow, keys, feature, rows, bench.keys)
    elif len(keys.medium):
        _gather_dense(keys.medium, keys, feature, rows, bench.keys)
    else:
        _gather_dense(keys.wide, keys, feature, rows, bench.keys)
    return len(rows)


@inline
def gather_all(bench: Bench, keys: Keys, feature: int, rows: np.ndarray) -> None:
    """Fill `bench.keys` with one key for each row of the node, even for a sparse feature."""
    entries = gather(bench, keys, feature, rows)
    if feature < len(keys.is_category):
        return
    for place in range(len(rows)):
        bench.bins[place] = bench.keys[entries - 1]
    for entry in range(entries):
        if bench.entry_places[entry] >= 0:
            bench.bins[bench.entry_places[entry]] = bench.keys[entry]
    for place in range(len(rows)):
        bench.keys[place] = bench.bins[place]


@inline
def key_range(bench: Bench, entries: int) -> tuple[int, int]:
    """Also pads the keys to whole vectors, with copies of the first."""
    least = most = splat(bench.keys[0], _LANES)
    store(bench.keys, entries, least)
    for entry in range(0, entries, _LANES):
        some = load(bench.keys, entry, _LANES)
        least, most = minimum(least, some), maximum(most, some)
    return smallest(least) + 0, largest(most) + 0


@inline
def keys_around(bench: Bench, entries: int, last_bin: int) -> tuple[int, int]:
    """The greatest key up to `last_bin`, and the least key after it."""
    store(bench.bins, entries, splat(bench.bins[0], _LANES))
    low, high = splat(np.int32(0), _LANES), splat(np.int32(_NO_KEY), _LANES)
    for entry in range(0, entries, _LANES):
        some, after = load(bench.keys, entry, _LANES), load(bench.bins, entry, _LANES) > last_bin
        low, high = maximum(low, where(after, 0, some)), minimum(high, where(after, some, _NO_KEY))
    return largest(low) + 0, smallest(high) + 0


@inline
def _rank_by_marks(bench: Bench, entries: int, least: int, most: int) -> int:
    """Set a bit for each key; a key's rank is the count of bits below its own."""
    marks, upper, one = bench.marks, bench.marks[len(bench.marks_before) :], np.uint64(1)
    for entry in range(entries):
        key = np.uint32(bench.keys[entry])
        marks[np.uint64(key >> 6)] |= one << np.uint64(key & 63)
        upper[np.uint64(key >> 12)] |= one << np.uint64(key >> 6 & 63)
    count = 0
    for group in range(least >> 12, (most >> 12) + 1):
        filled, upper[group] = upper[group], 0
        while filled:
            word = np.uint64(group << 6) + trailing_zeros(filled)
            bench.marks_before[word] = count
            count += int(np.int64(count_ones(marks[word])))
            filled &= filled - one
    for entry in range(entries):
        key = np.uint32(bench.keys[entry])
        below = marks[np.uint64(key >> 6)] & ((one << np.uint64(key & 63)) - one)
        bench.bins[entry] = bench.marks_before[np.uint64(key >> 6)] + np.int64(count_ones(below))
    for entry in range(entries):
        marks[np.uint32(bench.keys[entry] >> 6)] = 0
    return count


@inline
def bin_shift(entries: int, least: int, most: int, limit: int) -> int:
    """Under a `limit`, bin b above 0 ends at the key least + (b << shift)."""
    shift = 0
    while limit and (most - least) >> shift >= min(limit, entries):
        shift += 1
    return shift


@inline
def bin_keys(bench: Bench, entries: int, least: int, most: int, limit: int) -> int:
    """Fill `bench.bins`, and return their count. The least key is alone in bin 0.

    With a `limit` above 0, neighbouring keys of a large node share a bin, so that there are about that many at most.
    """
    if most - least < entries or (limit and entries > FEW_ROWS):
        shift = bin_shift(entries, least, most, limit)
        offset = (1 << shift) - 1 - least
        for entry in range(0, entries, _LANES):
            store(bench.bins, entry, (load(bench.keys, entry, _LANES) + offset) >> shift)
        return ((most + offset) >> shift) + 1
    if entries > FEW_ROWS:
        return _rank_by_marks(bench, entries, least, most)
    for entry in range(0, entries, _LANES):
        some, lesser = load(bench.keys, entry, _LANES), splat(np.int32(0), _LANES)
        for other in range(entries):
            lesser += where(some > bench.keys[other], splat(np.int32(1), _LANES), 0)
        store(bench.bins, entry, lesser)
    return entries


@inline
def _add(bench: Bench, soft: bool, first: int, place: int, sign: float) -> None:
    weight = sign * bench.weights[place]
    if soft:
        bench.sums[np.uint64(first)] += weight * (1 - bench.shares[place])
        bench.sums[np.uint64(first + 1)] += weight * bench.shares[place]
    else:
        bench.sums[np.uint64(first + bench.labels[place])] += weight


@inline
def tally(bench: Bench, soft: bool, is_sparse: bool, entries: int, bins: int, width: int) -> None:
    """Fill `bench.sums`. `soft` is for a number target. A sparse feature's zeros are what its stored cells leave."""
    if not (soft or is_sparse):
        _tally_dense(bench, entries, bins, width, width)
        return
    copy = _clear_sums(bench, 0 if is_sparse else entries, bins * width)
    if not is_sparse:
        for place in range(entries):
            _add(bench, soft, bench.bins[place] * width + (place & 3) * copy, place, 1.0)
        _add_copies(bench, copy)
        return
    has_zeros, zeros = bench.entry_places[entries - 1] < 0, bench.bins[entries - 1] * width
    for label in range(width if has_zeros else 0):
        bench.sums[zeros + label] = bench.totals[label]
    for entry in range(entries - has_zeros):
        _add(bench, soft, bench.bins[entry] * width, bench.entry_places[entry] + 0, 1.0)
        _add(bench, soft, zeros, bench.entry_places[entry] + 0, -1.0 * has_zeros)


@inline
def tally_rows(
    bench: Bench, repeats: np.ndarray, rows: np.ndarray, is_sparse: bool, entries: int, bins: int, rest: float
) -> None:
    """Fill `bench.counts`. `rest` starts as the node's count of rows."""
    for at in range(bins):
        bench.counts[at] = 0.0
    for entry in range(entries):
        place = bench.entry_places[entry] if is_sparse else entry
        count = repeats[rows[place]] if place >= 0 else rest
        bench.counts[bench.bins[entry]] += count
        rest -= count


@inline
def midpoint(low: float, high: float) -> float:
    """A threshold that parts two values, even neighbouring floats."""
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low
