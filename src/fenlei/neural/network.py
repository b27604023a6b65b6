"""A trained network, as a model file holds it."""

import functools

import numpy as np

from fenlei.compute.threads import parallel_blocks
from fenlei.neural.forward import ACTIVATIONS, predict
from fenlei.neural.inputs import NetworkInputs, TabularInputs
from fenlei.neural.layout import lay_out, pack
from fenlei.records import Record, require, require_array
from fenlei.table.typed import Table

_BLOCK_CELLS = 1 << 17  # of inputs, so that a block is still in the cache when the network reads it


class Network(Record):
    """The rows of coefs[0] are the dense inputs, then the sparse ones. Two classes have one output, for the second."""

    inputs: NetworkInputs
    activation: str
    coefs: list[np.ndarray]  # float32[inputs, outputs] for each layer
    intercepts: list[np.ndarray]

    @property
    def class_count(self) -> int:
        return max(2, len(self.intercepts[-1]))

    @functools.cached_property
    def layers(self) -> np.ndarray:
        return lay_out(self.coefs, self.inputs.recipe.dense_width)

    @functools.cached_property
    def _packed(self) -> tuple[np.ndarray, int, np.ndarray]:
        return self.layers, ACTIVATIONS.index(self.activation), pack(self.layers, self.coefs, self.intercepts)

    @functools.cached_property
    def _block_rows(self) -> int:
        return min(max(_BLOCK_CELLS // max(self.inputs.recipe.dense_width, 1), 96), 2000)

    def first_layer(self) -> tuple[np.ndarray, np.ndarray]:
        """Its weights and biases in float64, with the standardising undone unless clipping stands in between."""
        coef, intercept, recipe = self.coefs[0].astype(float), self.intercepts[0].astype(float), self.inputs.recipe
        if not isinstance(self.inputs, TabularInputs):
            coef[: len(recipe.scales)] /= recipe.scales[:, None]
            intercept -= recipe.centers @ coef[: len(recipe.scales)]
        return coef, intercept

    def probabilities(self, table: Table, threads: int) -> np.ndarray:
        out, packed = np.empty((len(table), self.class_count)), self._packed

        def block(start: int, stop: int) -> None:
            inputs = self.inputs.apply(table if stop - start == len(table) else table.take(slice(start, stop)))
            if (row := predict(*packed, *inputs, np.arange(stop - start), out[start:stop])) >= 0:
                raise ValueError(f"row {start + row} holds a number too large for the network's float32 arithmetic")

        parallel_blocks(block, len(table), self._block_rows, threads)
        return out

    def validate(self) -> None:
        require(isinstance(self.inputs, NetworkInputs) and self.activation in ACTIVATIONS, "network")
        require(isinstance(self.coefs, list) and isinstance(self.intercepts, list), "network")
        require(len(self.coefs) == len(self.intercepts) > 0, "network")
        width = self.inputs.recipe.dense_width + self.inputs.sparse_width
        for coef, intercept in zip(self.coefs, self.intercepts, strict=True):
            require_array(coef, np.float32, (width, None), "network weights")
            width = coef.shape[1]
            require_array(intercept, np.float32, (width,), "network weights")
            require(width and np.isfinite(coef).all() and np.isfinite(intercept).all(), "network weights")
