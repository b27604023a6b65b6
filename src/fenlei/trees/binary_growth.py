"""The kernel that grows binary trees: CART, the members of forests, and the boosters' small trees.

A node is searched, and its rows parted, as soon as it is made. So nodes and routes are written in their final order,
and the nodes that wait for children can be taken depth first or, under a limit on the leaves, best first.
"""

from typing import Any, NamedTuple

import numpy as np

from fenlei.compute.draws import random_below, random_bits, random_fraction
from fenlei.compute.jit import inline, kernel
from fenlei.table.ranks import MISSING_KEY, Keys
from fenlei.trees.binary_splits import (
    Levels,
    Node,
    best_cut,
    bin_at_random,
    impurity,
    list_levels,
    order_count,
    order_levels,
)
from fenlei.trees.layout import LEAF
from fenlei.trees.survey import Survey, take_survey
from fenlei.trees.tallies import (
    Bench,
    Targets,
    bin_keys,
    gather,
    gather_all,
    key_range,
    keys_around,
    load_classes,
    load_numbers,
    midpoint,
    note_places,
    tally,
    tally_rows,
    width_for,
)
from fenlei.trees.window import FEWEST_KEYS, narrow_keys

DONE, PAUSED, FULL = range(3)
UNPLANTED = -1
MOST_TRUSTED_LEVELS = 64  # a subset of more fits noise so well that it would win most nodes
CELLS_BETWEEN_PAUSES = 20_000_000
_SPARSE_DRAWS_PER_FEATURE = 4  # most sparse features are all zero in a node, so only so many are replaced
_SURVEYED_CELLS_PER_TRY = 64  # with more stored cells in a node, drawing features blindly is quicker than a survey


class Rules(NamedTuple):
    entropy: bool
    random_splits: bool
    bin_limit: int  # 0 for an exact search. Above 0 is for forests, whose search is quicker and less thorough
    max_depth: int
    max_leaves: int  # 0 for no limit
    max_features: int
    min_split_count: float
    min_leaf_count: float
    min_leaf_share: float
    min_decrease: float


class Draft(NamedTuple):
    """The arrays of Trees, with room to spare."""

    feature: np.ndarray
    threshold: np.ndarray
    first_child: np.ndarray
    missing: np.ndarray
    route_count: np.ndarray
    cover: np.ndarray
    value: np.ndarray
    route_level: np.ndarray  # not yet sorted. All lead to the branch that a missing cell does not take


# A node whose rows are parted: rows[start:middle] go to its first child, and rows[middle:stop] to its second.
PARTED = np.dtype([*((name, np.int64) for name in ("node", "start", "middle", "stop", "depth")), ("gain", np.float64)])
PROGRESS = np.dtype(
    [
        *((name, np.int64) for name in ("nodes", "routes", "tree", "root", "waiting", "unborn")),
        ("root_weight", np.float64),
    ]
)


class Growth(NamedTuple):
    progress: np.ndarray  # PROGRESS[1]
    parted: np.ndarray  # PARTED: the nodes that wait, and after them the one whose children are being made
    rows: np.ndarray
    spilled_rows: np.ndarray
    features: np.ndarray  # shuffled as they are drawn
    constant_in: np.ndarray  # [features, 2]: a range of `rows` in which each is known to be constant
    chosen_keys: np.ndarray  # the levels of the best category split, in order
    sides: np.ndarray  # by key
    last_nodes: np.ndarray  # by row: its leaf, counted over the whole draft. May be empty
    survey: Survey


class Batch(NamedTuple):
    """Trees to grow in one call, each on the rows to which it gives weight. The first fields are as in Targets."""

    classes: np.ndarray
    numbers: np.ndarray
    repeats: np.ndarray
    weights: np.ndarray  # [trees, rows]
    seeds: np.ndarray
    ends: np.ndarray  # filled with the count of nodes in the draft after each tree


class Split(NamedTuple):
    feature: int
    gain: float
    threshold: float  # of a random split
    following: int  # the first key on the right
    cut: int  # the last key on the left or, for a category, its place in `chosen_keys`
    levels: int
    missing: int


@inline
def _plant(growth: Growth, weights: np.ndarray) -> None:
    """Start a tree on the rows that have weight."""
    count = 0
    for row in range(len(weights)):
        growth.rows[np.uint64(count)] = row
        count += weights[row] > 0
    for feature in range(len(growth.features)):
        growth.features[feature], growth.constant_in[feature, 1] = feature, 0
    progress, parent = growth.progress[0], growth.parted[0]
    progress.root, progress.waiting, progress.unborn = progress.nodes, 0, 1
    parent.middle, parent.stop, parent.depth = 0, count, -1


@inline
def _search(
    growth: Growth,
    bench: Bench,
    levels: Levels,
    keys: Keys,
    targets: Targets,
    rules: Rules,
    node: Node,
    start: int,
    stop: int,
    seed: int,
) -> Split:
    """Try `max_features` features that vary in the node. Of tied splits, the one in the widest gap wins."""
    rows, features, dense_count = growth.rows[start:stop], growth.features, len(keys.is_category)
    best, best_score, best_gap = Split(LEAF + 0, 0.0, 0.0, 0, 0, 0, 0), -np.inf, 0.0
    tried, soft, tries_all = 0.0, len(targets.numbers) > 0, rules.max_features >= len(features)
    survey, cells = growth.survey, len(rows) * (len(keys.row_features) / keys.row_count)
    is_surveyed = len(keys.zero_keys) > 0 and (tries_all or cells < _SURVEYED_CELLS_PER_TRY * rules.max_features)
    if is_surveyed:
        take_survey(survey, bench, keys, rows, node.classes, node.weight, soft, node.entropy)
        features = survey.listed[: survey.length[0]] if tries_all else features
    for drawn in range(len(features)):
        if tried >= rules.max_features and best.feature != LEAF:
            break
        if not tries_all:
            other = drawn + random_below(seed, 2 * drawn, len(features) - drawn)
            features[drawn], features[other] = features[other], features[drawn]
        feature = features[drawn]
        if is_surveyed and (not survey.stored[feature] or survey.ceilings[feature] < best_score - 2 * node.tolerance):
            tried += 1 if survey.stored[feature] else 1 / _SPARSE_DRAWS_PER_FEATURE
            continue
        is_sparse, entries, least, most = feature >= dense_count, 0, 0, 0
        if not growth.constant_in[feature, 0] <= start < stop <= growth.constant_in[feature, 1]:
            entries = gather(bench, keys, feature, rows)
            least, most = key_range(bench, entries)
            if least == most:
                growth.constant_in[feature, 0], growth.constant_in[feature, 1] = start, stop
        if least == most:
            tried += is_sparse / _SPARSE_DRAWS_PER_FEATURE
            continue
        tried += 1
        is_category = not is_sparse and keys.is_category[feature]
        values = keys.values[keys.value_bounds[feature] : keys.value_bounds[feature + 1]]
        is_exact_number = not (is_sparse or is_category or rules.random_splits or rules.bin_limit)
        if is_exact_number and min(entries, most - least) >= FEWEST_KEYS:
            least, most = narrow_keys(bench, node, levels.left, targets.repeats, rows, soft, least, most, best_score)
            if least == most:
                continue
        threshold, bins = 0.0, 3
        if rules.random_splits and not is_category:
            threshold = bin_at_random(bench, values, entries, least, most, random_fraction(seed, 2 * feature + 1))
        else:
            bins = bin_keys(bench, entries, least, most, 0 if is_category else rules.bin_limit)
        tally(bench, soft, is_sparse, entries, bins, node.width)
        if node.least_count > 1:
            tally_rows(bench, targets.repeats, rows, is_sparse, entries, bins, node.rows)

        # A number's missing cells, in bin 0, are tried on the left and then on the right.
        sums, counts, attempts, handicap = bench.sums, bench.counts, 1 + (least == MISSING_KEY), 0.0
        if is_category:
            sums, counts, bins = levels.sums, levels.counts, list_levels(bench, levels, bins, node.width)
            attempts = 1 if rules.bin_limit or rules.random_splits else order_count(node, bins)
            if not rules.random_splits and (rules.bin_limit or len(values) > 1 + MOST_TRUSTED_LEVELS):
                # What so many levels would gain by chance.
                handicap = (bins - 2) * node.impurity / (node.classes - 1)
                handicap /= len(rows) if rules.bin_limit else node.rows
        floor, won = max(best_score + handicap - node.tolerance, -node.weight), False
        for attempt in range(attempts):
            if is_category:
                order_levels(bench, levels, node, bins, attempt, rules, seed + drawn + 1)
            first = 0 if is_category else attempt
            gain, cut, left_weight = best_cut(node, bench.totals, sums, counts, levels.left, first, bins, floor)
            if cut < 0:
                continue
            floor, gap, missing = gain + node.tolerance, 1.0, int(2 * left_weight <= node.weight + node.tolerance)
            high = 0
            if not is_category:
                cut, high = keys_around(bench, entries, cut)
                high = min(high, most)
                gap, missing = (high - cut) / len(values), attempt if least == MISSING_KEY else missing
            if gain - handicap > best_score + node.tolerance or gap > best_gap:
                best_score, best_gap, won = gain - handicap, gap, True
                best = Split(feature, gain, threshold, high, cut, bins * is_category, missing)
                for at in range(best.levels):
                    growth.chosen_keys[at] = levels.order[at] & 0x7FFFFFFF
        if won and is_category:
            for entry in range(entries):
                levels.spare[np.uint32(bench.bins[entry])] = bench.keys[entry]
            for at in range(best.levels):
                growth.chosen_keys[at] = levels.spare[growth.chosen_keys[at]]
    return best


@inline
def _write_routes(growth: Growth, draft: Draft, values: np.ndarray, split: Split, node: int) -> None:
    """Note each level's side. Only the levels that do not go with a missing cell need a route."""
    missing, progress = split.missing, growth.progress[0]
    for at in range(split.levels):
        growth.sides[growth.chosen_keys[at]] = at > split.cut
        if growth.chosen_keys[at] == MISSING_KEY:
            missing = int(at > split.cut)
    first, stop = (0, split.cut + 1) if missing else (split.cut + 1, split.levels)
    draft.missing[node], draft.route_count[node] = missing, stop - first
    for at in range(first, stop):
        draft.route_level[progress.routes] = values[growth.chosen_keys[at]]
        progress.routes += 1


@inline
def _part_rows(growth: Growth, rows: np.ndarray, keys: np.ndarray, split: Split) -> int:
    """Move the first child's rows to the front, keeping their order. Returns their count."""
    left = right = np.uint64(0)
    for place in range(len(rows)):
        if split.levels:
            side = np.uint64(growth.sides[np.uint32(keys[place])])
        else:
            side = np.uint64((keys[place] > split.cut) | (keys[place] == MISSING_KEY) & split.missing)
        rows[left] = growth.spilled_rows[right] = rows[place]
        left, right = left + np.uint64(1) - side, right + side
    for place in range(np.int64(right)):
        rows[left + np.uint64(place)] = growth.spilled_rows[place]
    return len(rows) - int(np.int64(right))


@inline
def _copy(source: Any, target: Any) -> None:
    target.node, target.depth, target.gain = source.node, source.depth, source.gain
    target.start, target.middle, target.stop = source.start, source.middle, source.stop


@inline
def _take_next(growth: Growth, best_first: bool) -> None:
    """Move a waiting node to just after those that still wait."""
    progress, parted = growth.progress[0], growth.parted
    progress.waiting -= 1
    best = last = progress.waiting
    for at in range(last if best_first else 0):
        best = at if parted[at].gain > parted[best].gain * (1 + 1e-11) else best
    if best != last:
        _copy(parted[best], parted[last + 1])
        _copy(parted[last], parted[best])
        _copy(parted[last + 1], parted[last])


@inline
def _grow_tree(
    growth: Growth, draft: Draft, bench: Bench, levels: Levels, keys: Keys, targets: Targets, rules: Rules, seed: int
) -> int:
    progress, cells = growth.progress[0], 0
    while cells < CELLS_BETWEEN_PAUSES:
        if progress.nodes == len(draft.feature) or progress.routes + len(growth.chosen_keys) > len(draft.route_level):
            return FULL
        index = progress.nodes
        if not progress.unborn:
            if not progress.waiting or 0 < rules.max_leaves <= (index - progress.root + 1) // 2:
                return DONE
            _take_next(growth, rules.max_leaves > 0)
            draft.first_child[growth.parted[progress.waiting].node], progress.unborn = index - progress.root, 2
        parent = growth.parted[progress.waiting]
        start, stop = (parent.start, parent.middle) if progress.unborn == 2 else (parent.middle, parent.stop)
        rows, depth, value = growth.rows[start:stop], parent.depth + 1, draft.value[index]
        progress.nodes += 1
        progress.unborn -= 1
        cells += len(rows) * rules.max_features

        if len(targets.numbers):
            weight, value[0], spread = load_numbers(bench, targets, rows)
            classes, unit = 1 + (spread > 0), spread * spread / 2
        else:
            (classes, weight), unit = load_classes(bench, targets, rows, value), 1.0
            for label in range(len(value)):
                value[label] /= weight
        draft.feature[index], draft.threshold[index], draft.cover[index] = LEAF, 0.0, weight
        draft.first_child[index] = draft.missing[index] = draft.route_count[index] = 0
        progress.root_weight = progress.root_weight if depth else weight
        for place in range(len(rows) if len(growth.last_nodes) else 0):
            growth.last_nodes[rows[place]] = index
        if classes < 2 or depth >= rules.max_depth:
            continue
        count = 0.0 if len(targets.repeats) else np.inf
        for place in range(len(rows) if len(targets.repeats) else 0):
            count += targets.repeats[rows[place]]
        if count < rules.min_split_count:
            continue

        note_places(bench, keys, rows)
        node = Node(
            classes,
            width_for(classes),
            weight,
            count,
            impurity(bench.totals, classes, weight, rules.entropy),
            weight * 1e-11,
            max(rules.min_leaf_share * progress.root_weight * (1 - 1e-12), weight * 1e-13),
            rules.min_leaf_count,
            rules.entropy,
        )
        node_seed = int(np.int64(random_bits(seed, index - progress.root) >> np.uint64(2)))
        split = _search(growth, bench, levels, keys, targets, rules, node, start, stop, node_seed)
        if split.feature == LEAF or (split.gain + node.tolerance) * unit < rules.min_decrease * progress.root_weight:
            continue
        draft.feature[index], draft.missing[index] = split.feature, split.missing
        values = keys.values[keys.value_bounds[split.feature] :]
        if split.levels:
            _write_routes(growth, draft, values, split, index)
        elif split.cut == MISSING_KEY:
            draft.threshold[index] = -np.inf
        elif rules.random_splits:
            draft.threshold[index] = split.threshold
        else:
            draft.threshold[index] = midpoint(values[split.cut], values[split.following])
        gather_all(bench, keys, split.feature, rows)
        middle = start + _part_rows(growth, rows, bench.keys, split)
        _copy(parent, growth.parted[progress.waiting + 1])
        parent.node, parent.depth, parent.gain = index, depth, split.gain * unit
        parent.start, parent.middle, parent.stop = start, middle, stop
        progress.waiting += 1
    return PAUSED


@kernel
def grow(growth: Growth, draft: Draft, bench: Bench, levels: Levels, keys: Keys, batch: Batch, rules: Rules) -> int:
    """Make nodes until the batch is DONE, the draft is FULL, or it is time to let Python in."""
    progress = growth.progress[0]
    while progress.tree < len(batch.seeds):
        targets = Targets(batch.classes, batch.numbers, batch.weights[progress.tree], batch.repeats)
        if progress.root == UNPLANTED:
            _plant(growth, targets.weights)
        state = _grow_tree(growth, draft, bench, levels, keys, targets, rules, batch.seeds[progress.tree])
        if state != DONE:
            return state
        batch.ends[progress.tree], progress.root = progress.nodes, UNPLANTED
        progress.tree += 1
    progress.tree = 0
    return DONE
