"""Text as counts of word and character n-grams.

Kernels read all documents as one array of code points, document d at `points[bounds[d]:bounds[d + 1]]`. A term is
found by its 64-bit hash in an open-addressed table; the hashes are derived from the terms and never saved.
"""

import functools
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import scipy.sparse

from fenlei.compute.jit import inline, kernel
from fenlei.records import Record, require

LONGEST_WORD_GRAM = 2
LONGEST_CHARACTER_GRAM = 4
MOST_TERMS = 50_000  # of each of the two sorts
_MOST_CHARACTERS_TO_LEARN_FROM = 8_000_000
_SPACE = 32
_WORD = re.compile(r"\w+")
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")


def looks_like_text(distinct: Sequence[str], row_count: int) -> bool:
    """Text has several words to a cell and seldom repeats. Two Chinese, Japanese or Thai characters count as a word."""
    some = sorted(distinct)[:: len(distinct) // 500 + 1]
    words = sum(max(len(cell.split()), len(_UNSPACED_SCRIPT.findall(cell)) / 2) for cell in some) / max(len(some), 1)
    mostly_unique = len(distinct) >= 10 and 2 * len(distinct) > row_count
    return (
        (words >= 2 and mostly_unique) or (words >= 5 and len(distinct) > 50) or (words >= 3 and len(distinct) > 1000)
    )


def _code_points(documents: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    points = np.frombuffer("".join(documents).encode("utf-32-le", "surrogatepass"), np.uint32)
    return points, np.cumsum([0, *map(len, documents)])


def _tidy(documents: Sequence[str], by_words: bool) -> list[str]:
    """Lower case, with one space before, between and after the words."""
    split = _WORD.findall if by_words else str.split
    pieces = (split(unicodedata.normalize("NFKC", document).casefold()) for document in documents)
    return [f" {' '.join(words)} " if words else "" for words in pieces]


@inline
def _extend(digest: np.uint64, point: int) -> np.uint64:
    digest = (digest + np.uint64(point) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return digest ^ (digest >> np.uint64(29))


@inline
def _slot(keys: np.ndarray, digest: np.uint64) -> int:
    """Where `digest` is in `keys`, or the empty place for it."""
    slot = np.int64(digest >> np.uint64(20)) & (len(keys) - 1)
    while keys[slot] != 0 and keys[slot] != digest:
        slot = (slot + 1) & (len(keys) - 1)
    return int(slot)


@kernel
def _grams(points: np.ndarray, start: int, stop: int, by_words: bool, digests: np.ndarray, spans: np.ndarray) -> int:
    """Write each n-gram of one document as its hash and its (start, stop), and return how many there are."""
    found = 0
    for first in range(start + by_words, stop):
        if by_words and points[first - 1] != _SPACE:
            continue
        digest, length = np.uint64(0), 0
        for last in range(first, stop):
            extended = _extend(digest, points[last])
            if not by_words or points[last] == _SPACE:
                digests[found] = digest if by_words else extended
                spans[found, 0], spans[found, 1] = first, last + 1 - by_words
                found += 1
                length += 1
                if length == (LONGEST_WORD_GRAM if by_words else LONGEST_CHARACTER_GRAM):
                    break
            digest = extended
    return found


def _scratch(bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    most = LONGEST_CHARACTER_GRAM * int(np.diff(bounds).max(initial=0))
    return np.empty(most, np.uint64), np.empty((most, 2), np.int64)


@kernel
def _tally(
    points: np.ndarray,
    bounds: np.ndarray,
    by_words: bool,
    digests: np.ndarray,
    spans: np.ndarray,
    keys: np.ndarray,
    tallies: np.ndarray,
) -> bool:
    """Fill tallies[slot] = (documents with the term, the last of them + 1, start, stop); False if `keys` gets full."""
    used = 0
    for document in range(len(bounds) - 1):
        for gram in range(_grams(points, bounds[document], bounds[document + 1], by_words, digests, spans)):
            slot = _slot(keys, digests[gram])
            if keys[slot] == 0:
                keys[slot], tallies[slot, 2], tallies[slot, 3] = digests[gram], spans[gram, 0], spans[gram, 1]
                used += 1
                if 2 * used > len(keys):
                    return False
            tallies[slot, 0] += tallies[slot, 1] != document + 1
            tallies[slot, 1] = document + 1
    return True


@kernel
def _index(points: np.ndarray, bounds: np.ndarray, keys: np.ndarray, terms: np.ndarray) -> None:
    for term in range(len(bounds) - 1):
        digest = np.uint64(0)
        for at in range(bounds[term], bounds[term + 1]):
            digest = _extend(digest, points[at])
        slot = _slot(keys, digest)
        keys[slot], terms[slot] = digest, term


@kernel
def _find(
    points: np.ndarray,
    bounds: np.ndarray,
    by_words: bool,
    digests: np.ndarray,
    spans: np.ndarray,
    keys: np.ndarray,
    terms: np.ndarray,
    hits: np.ndarray,
    hit_bounds: np.ndarray,
) -> None:
    """List the known terms of each document, repeats included, as the indices and bounds of a CSR matrix."""
    found = 0
    for document in range(len(bounds) - 1):
        for gram in range(_grams(points, bounds[document], bounds[document + 1], by_words, digests, spans)):
            hits[found] = terms[_slot(keys, digests[gram])]
            found += hits[found] >= 0
        hit_bounds[document + 1] = found


class Terms(Record):
    by_words: bool
    terms: list[str]

    @classmethod
    def learn(cls, documents: Sequence[str], by_words: bool) -> Terms:
        """The commonest n-grams that are in at least two documents."""
        tidy = _tidy(documents, by_words)
        points, bounds = _code_points(tidy)
        for size in (1 << power for power in range(16, 40, 2)):
            tallies = np.zeros((size, 4), np.int32)
            if _tally(points, bounds, by_words, *_scratch(bounds), np.zeros(size, np.uint64), tallies):
                break
        tallies = tallies[tallies[:, 0] >= 2]
        commonest = tallies[np.lexsort((tallies[:, 3], tallies[:, 2], -tallies[:, 0]))[:MOST_TERMS]]
        text = "".join(tidy)
        return cls(by_words, sorted(text[start:stop] for start, stop in commonest[:, 2:].tolist()))

    @functools.cached_property
    def _lookup(self) -> tuple[np.ndarray, np.ndarray]:
        size = 4 << len(self.terms).bit_length()
        keys, terms = np.zeros(size, np.uint64), np.full(size, -1, np.int32)
        _index(*_code_points(self.terms), keys, terms)
        return keys, terms

    def count(self, documents: Sequence[str]) -> scipy.sparse.csr_array:
        points, bounds = _code_points(_tidy(documents, self.by_words))
        hits = np.empty(LONGEST_CHARACTER_GRAM * len(points), np.int32)
        hit_bounds = np.zeros(len(bounds), np.int64)
        _find(points, bounds, self.by_words, *_scratch(bounds), *self._lookup, hits, hit_bounds)
        found = hit_bounds[-1]
        counts = scipy.sparse.csr_array(
            (np.ones(found, np.float32), hits[:found], hit_bounds), shape=(len(documents), len(self.terms))
        )
        counts.sum_duplicates()
        return counts

    def validate(self) -> None:
        require(isinstance(self.by_words, bool) and isinstance(self.terms, list), "vocabulary")
        require(all(isinstance(term, str) for term in self.terms), "vocabulary")


class Vocabulary(Record):
    """A text column's features: its word n-grams, then its character n-grams."""

    words: Terms
    characters: Terms

    @classmethod
    def learn(cls, distinct: Sequence[str]) -> Vocabulary:
        documents = sorted(distinct)[:: sum(map(len, distinct)) // _MOST_CHARACTERS_TO_LEARN_FROM + 1]
        return cls(Terms.learn(documents, by_words=True), Terms.learn(documents, by_words=False))

    def __len__(self) -> int:
        return len(self.words.terms) + len(self.characters.terms)

    def count(self, documents: Sequence[str]) -> scipy.sparse.csr_array:
        return scipy.sparse.hstack([self.words.count(documents), self.characters.count(documents)], format="csr")

    def describe(self, feature: int) -> str:
        words = self.words.terms
        if feature < len(words):
            return f"word {words[feature]!r}"
        return f"characters {self.characters.terms[feature - len(words)]!r}"

    def validate(self) -> None:
        require(isinstance(self.words, Terms) and isinstance(self.characters, Terms), "vocabulary")
