"""A network's first weights, and how far a step moves each layer."""

import itertools

import numpy as np

from fenlei.base.sample import Sample
from fenlei.neural.forward import Inputs
from fenlei.neural.inputs import NetworkInputs
from fenlei.neural.network import Network
from fenlei.neural.settings import Settings

_MOST_WEIGHTS = 2**29
_PROBED_ROWS = 2000
_UNIT_FAN_IN = 128  # a layer with this many inputs learns at the stated rate


def untrained(
    encoder: NetworkInputs, inputs: Inputs, sample: Sample, settings: Settings, random: np.random.Generator
) -> Network:
    dense_width, outputs = inputs[0].shape[1], 1 if sample.class_count == 2 else sample.class_count
    shapes = list(itertools.pairwise([dense_width + encoder.sparse_width, *settings.hidden_layer_sizes, outputs]))
    if (count := sum(rows * columns for rows, columns in shapes)) > _MOST_WEIGHTS:
        raise ValueError(f"the network would have {count:,} weights, and the limit is {_MOST_WEIGHTS:,}")

    def uniform(bound: float, *shape: int) -> np.ndarray:
        return (random.random(shape, np.float32) - np.float32(0.5)) * np.float32(2 * bound)

    if not settings.is_tabular:  # Glorot's rule
        bounds = [np.sqrt((2 if settings.activation == "logistic" else 6) / sum(shape)) for shape in shapes]
        coefs = [uniform(bound, *shape) for bound, shape in zip(bounds, shapes, strict=True)]
        intercepts = [uniform(bound, coef.shape[1]) for bound, coef in zip(bounds, coefs, strict=True)]
        return Network(encoder, settings.activation, coefs, intercepts)

    # Embeddings start at zero, so that a rare level adds no noise; so does the last layer, which leaves the priors.
    coefs = [np.zeros(shape, np.float32) for shape in shapes]
    for index, fan_in in enumerate(_fans_in(inputs, settings)[:-1]):
        drawn = coefs[index] if index else coefs[0][:dense_width]
        drawn[:] = uniform(np.sqrt((6 if index else 3) / fan_in), *drawn.shape)
    coefs[0][:dense_width][~inputs[0].any(axis=0)] = 0  # a column that never varied must have no say
    priors = np.log((sample.class_totals() / sample.weights.mean() + 1) / (len(sample) + sample.class_count))
    intercepts = [uniform(0.5, size) for size in settings.hidden_layer_sizes]
    intercepts.append((np.diff(priors) if outputs == 1 else priors).astype(np.float32))
    return Network(encoder, settings.activation, coefs, intercepts)


def rate_factors(inputs: Inputs, settings: Settings) -> np.ndarray:
    """What multiplies the learning rate of each layer's weights, so that a step changes all layers' outputs alike."""
    if settings.is_tabular and settings.solver == "adam":
        return np.sqrt(_UNIT_FAN_IN / np.array(_fans_in(inputs, settings)))
    return np.ones(len(settings.hidden_layer_sizes) + 1)


def _fans_in(inputs: Inputs, settings: Settings) -> list[float]:
    """Each layer's number of inputs. The first layer's are mostly zero, so it counts a row's mean squared length."""
    dense, bounds, _, entries = inputs
    length = np.square(dense[:: 1 + len(dense) // _PROBED_ROWS]).sum(axis=1).mean(dtype=np.float64)
    if len(bounds) and bounds[-1]:
        length += np.square(entries[: bounds[-1] : 1 + len(dense) // _PROBED_ROWS]).mean() * bounds[-1] / len(dense)
    return [max(float(length), 1.0), *settings.hidden_layer_sizes]
