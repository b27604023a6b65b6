"""How the learning rate, dropout and weight decay change in the course of a fit, and when the fit stops."""

import math

import numpy as np

from fenlei.neural.settings import Settings

# Where each cycle ends, as a share of the fit. Each is twice as long as the one before.
_CYCLE_ENDS = {"cyclic": (1 / 15, 3 / 15, 7 / 15, 1.0), "cosine": (1.0,)}
_SMALLEST_ADAPTIVE_RATE = 1e-6
_OPEN_ENDED_SHARE = 0.25


class Schedule:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._rate = settings.learning_rate_init
        self._cycle_ends = [
            math.ceil(end * settings.max_iter - 1e-9) for end in _CYCLE_ENDS.get(settings.learning_rate, ())
        ]
        self._stale = 0
        self.best_loss = math.inf

    def at(self, done: np.ndarray | None, rows_seen: int) -> tuple[np.ndarray | float, np.ndarray | float]:
        """The learning rate and the share of dropout and weight decay in force, when the shares `done` of the fit are.

        `partial_fit` cannot know how much is done, so in place of cycles it holds a quarter of their peak.
        """
        kind = self._settings.learning_rate
        if kind == "invscaling":
            return self._rate / (rows_seen + 1) ** self._settings.power_t, 1.0
        if kind not in _CYCLE_ENDS:
            return self._rate, 1.0
        if done is None:
            return self._rate * _OPEN_ENDED_SHARE, 1.0
        if kind == "cosine":
            return self._rate * np.cos(np.pi / 2 * done) ** 2, 1.0
        fading = np.cos(np.pi * np.maximum(done - 0.5, 0)) ** 2
        return self._rate * np.sin(np.pi * np.log2(1 + 15 * done)) ** 2, fading

    def should_stop(self, epochs: int, loss: float) -> bool:
        """Takes the loss after each epoch. A schedule of cycles stops only after a whole cycle without gain."""
        self._stale = self._stale + 1 if loss > self.best_loss - self._settings.tol else 0
        self.best_loss = min(self.best_loss, loss)
        if self._stale <= self._settings.n_iter_no_change:
            return epochs in self._cycle_ends[-1:]
        if self._cycle_ends:
            start = max(end for end in (0, *self._cycle_ends) if end < epochs)
            return epochs == self._cycle_ends[-1] or (epochs in self._cycle_ends and self._stale >= epochs - start)
        if self._settings.learning_rate == "adaptive" and self._rate > _SMALLEST_ADAPTIVE_RATE:
            self._rate, self._stale = self._rate / 5, 0
            return False
        return True
