"""The on-disk cache of compiled kernels.

Numba's own cache looks at a kernel's file alone, so it runs stale code after a helper in another file changes, and two
processes can corrupt its shared index. Here each compiled kernel is one file, named by a hash of all that went into it.
"""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import compiler, config, serialize
from numba.core.caching import NullCache
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"from fenlei\.([\w.]+) import (\([^)]*\)|.*)")


def cache_folder() -> Path:
    return Path(config.CACHE_DIR or user_cache_dir("fenlei", appauthor=False))


def is_cache_writable() -> bool:
    with contextlib.suppress(OSError):
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    return os.access(cache_folder(), os.W_OK)


def _digest(inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:20]


@functools.cache
def _read(source: Path) -> tuple[bytes, list[Path]]:
    """A source file's hash, and the package's files that it imports."""
    text = source.read_text(encoding="utf-8")
    imported = []
    for module, names in _IMPORT.findall(text):
        stem = _PACKAGE.joinpath(*module.split("."))
        imported += [stem / name for name in re.findall(r"\w+", names)] if stem.is_dir() else [stem]
    files = [stem.with_suffix(".py") for stem in imported]
    return hashlib.sha256(text.encode()).digest(), [file for file in files if file.is_file()]


@functools.cache
def _sources_hash(source: Path) -> str:
    """Covers `source` and all of the package that it imports, directly or not."""
    reached = [source]
    for file in reached:
        reached += [imported for imported in dict.fromkeys(_read(file)[1]) if imported not in reached]
    return hashlib.sha256(b"".join(_read(file)[0] for file in reached)).hexdigest()


@functools.cache
def announce_compiling() -> None:
    logging.getLogger("fenlei").warning("fenlei: compiling for this CPU; later runs will reuse the result")


class KernelCache(NullCache):
    """Stands in for a Numba dispatcher's cache. Without a writable folder, kernels compile in each process."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._sources = _sources_hash(Path(function.__code__.co_filename))

    def _stem(self, codegen: Any) -> str:
        inputs = self._sources, codegen.magic_tuple(), numba.__version__, sys.version, config.BOUNDSCHECK
        return f"{self._name}-{_digest(inputs)}"

    def _path(self, signature: object, codegen: Any) -> Path:
        return cache_folder() / f"{self._stem(codegen)}-{_digest(signature)}"

    def holds_any(self, codegen: Any) -> bool:
        return any(cache_folder().glob(f"{self._stem(codegen)}-*"))

    def load_overload(self, signature: object, context: Any) -> object:
        try:
            payload = pickle.loads(self._path(signature, context.codegen()).read_bytes())
        except OSError, EOFError, pickle.UnpicklingError:
            announce_compiling()
            return None
        # Compiled code needs only the runtime; Numba's own loader also imports the whole compiler, which takes 0.3 s.
        rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *payload)

    def save_overload(self, signature: object, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"{self._name} holds an address of this process, so it cannot be cached")
        path = self._path(signature, compiled.codegen)
        draft = path.with_name(f"draft-{uuid.uuid4().hex}")
        if not is_cache_writable():
            return
        with contextlib.suppress(OSError):
            try:
                draft.write_bytes(serialize.dumps(compiled._reduce()))
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
