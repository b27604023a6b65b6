"""One tree in words: as indented text, as if-then rules and as a Graphviz graph."""

import dataclasses
import datetime
from collections.abc import Iterator

import numpy as np

from fenlei.table.cells import Kind
from fenlei.table.schema import Schema
from fenlei.trees.layout import LEAF, Trees

_EPOCH = datetime.datetime(1970, 1, 1)
_OR_MISSING = " or missing"


def _amount(value: float) -> str:
    return f"{value:.2f}".rstrip("0").rstrip(".") if value >= 1 else f"{value:.2g}"


def _grouped(test: str) -> str:
    return f"({test})" if test.endswith(_OR_MISSING) else test


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


@dataclasses.dataclass
class Wording:
    tree: Trees
    schema: Schema
    classes: np.ndarray | None  # None for a regression tree
    incomplete: np.ndarray  # the features with missing cells in training, whose tests say where those go

    def branches(self, node: int) -> tuple[str, list[str]]:
        """A split's feature, and what holds of it on each branch."""
        feature, missing = int(self.tree.feature[node]), self.tree.missing[node]
        if self.tree.route_count[node]:
            return self.schema.feature_name(feature), self._level_tests(node, self.schema.levels(feature))
        threshold, kind = float(self.tree.threshold[node]), self.schema.kind(self.schema.feature_columns[feature])
        if threshold == -np.inf:
            return self.schema.feature_name(feature), ["is missing", "is not missing"]
        if kind == Kind.DATE:
            limit = str(_EPOCH + datetime.timedelta(seconds=threshold)).removesuffix(" 00:00:00")
        else:
            limit = f"{threshold:.15g}"
        tests = ["= False", "= True"] if kind == Kind.BOOLEAN else [f"<= {limit}", f"> {limit}"]
        if missing >= 0 and feature in self.incomplete:
            tests[missing] += _OR_MISSING
        return self.schema.feature_name(feature), tests

    def _level_tests(self, node: int, names: list[str]) -> list[str]:
        tree, routes = self.tree, slice(*self.tree.route_bounds[node : node + 2])
        levels: list[list[str]] = [[] for _ in range(tree.child_count[node])]
        for level, branch in zip(tree.route_level[routes].tolist(), tree.route_branch[routes].tolist(), strict=True):
            levels[branch].append(names[level])
        tests = [f"= {some[0]}" if len(some) == 1 else f"in {{{', '.join(some)}}}" for some in levels]
        if (rest := tree.missing[node]) >= 0:
            others = tests[1 - rest]
            if tree.route_count[node] == len(names):
                tests[rest], tests[1 - rest] = "is missing", "is not missing"
            else:
                tests[rest] = ("!" if others.startswith("=") else "not ") + others
        return tests

    def outcome(self, node: int) -> str:
        """The prediction, then the weight of the node's rows and, if any, of those in another class."""
        value, cover = self.tree.value[node], self.tree.cover[node]
        if self.classes is None:
            return f"{value[0]:.10g} ({_amount(cover)})"
        wrong = f"/{_amount(cover * (1 - value.max()))}" if value.max() < 1 else ""
        return f"{self.classes[value.argmax()]} ({_amount(cover)}{wrong})"

    def _walk(self, max_depth: int | None) -> Iterator[tuple[int, list[str], bool]]:
        """Depth first: each node, the tests that lead to it, and whether it is shown as a leaf."""
        path: list[str] = []
        pending: list[tuple[int, int, list[str]]] = [(0, 0, [])]
        while pending:
            node, depth, test = pending.pop()
            path[max(depth - 1, 0) :] = test
            is_last = self.tree.feature[node] == LEAF or depth == max_depth
            yield node, path, is_last
            if not is_last:
                (name, tests), first = self.branches(node), int(self.tree.first_child[node])
                pending += reversed([(first + at, depth + 1, [f"{name} {test}"]) for at, test in enumerate(tests)])

    def text(self, max_depth: int | None) -> str:
        lines = []
        for node, path, is_last in self._walk(max_depth):
            outcome = self.outcome(node) + " …" * int(self.tree.feature[node] != LEAF) if is_last else ""
            if line := ": ".join(filter(None, [*path[-1:], outcome])):
                lines.append("|   " * (len(path) - 1) + line + "\n")
        return "".join(lines)

    def rules(self, max_depth: int | None) -> list[str]:
        return [
            f"IF {' AND '.join(map(_grouped, path)) or 'true'} THEN {self.outcome(node)}"
            for node, path, is_last in self._walk(max_depth)
            if is_last
        ]

    def graphviz(self, max_depth: int | None) -> str:
        lines = ["digraph tree {", "  node [shape=box];"]
        for node, _, is_last in self._walk(max_depth):
            name, tests = ("", []) if is_last else self.branches(node)
            label = _quoted(f"#{node} {name}".rstrip() + "\n" + self.outcome(node))
            lines.append(f"  {node} [label={label}{', style=rounded' * int(is_last)}];")
            for child, test in enumerate(tests, int(self.tree.first_child[node])):
                lines.append(f"  {node} -> {child} [label={_quoted(test)}];")
        return "\n".join([*lines, "}\n"])

    def path(self, nodes: np.ndarray) -> list[str]:
        """The tests that lead from each of `nodes` to the others."""
        steps, reached = [], set(nodes.tolist())
        for node in nodes[self.tree.feature[nodes] != LEAF].tolist():
            name, tests = self.branches(node)
            children = enumerate(tests, int(self.tree.first_child[node]))
            steps += [f"{name} {test}" for child, test in children if child in reached]
        return steps
