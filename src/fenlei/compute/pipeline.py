"""Numba's compiler, less the work that a kernel does not need.

Numba optimises each function that a kernel calls and emits its machine code, then links it into its caller and does
both again, at every level of nesting. Here a helper stays plain LLVM IR, and only the whole kernel is optimised, once.
"""

import functools
import gc
import types
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

from fenlei.compute.cache import KernelCache


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    codegen = types.SimpleNamespace(set_env=lambda name, environment: None)  # there is no machine code to tell

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelCompiler(Compiler):
    library_class = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        was_collecting = gc.isenabled()
        gc.disable()  # it would take a tenth of the time, to find that the IR is still in use
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class HelperCompiler(_KernelCompiler):
    library_class = _HelperLibrary


class KernelDispatcher(CPUDispatcher):
    def __init__(self, function: Any, **options: Any) -> None:
        super().__init__(function, targetoptions=options | {"nopython": True}, pipeline_class=_KernelCompiler)
        self._cache = KernelCache(function)

    def has_been_compiled(self) -> bool:
        """For any types, by any process."""
        return bool(self.overloads) or self._cache.holds_any(self.targetctx.codegen())

    @functools.cached_property
    def _twin(self) -> CPUDispatcher:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        return CPUDispatcher(self.py_func, targetoptions=options, pipeline_class=HelperCompiler)

    @property
    def _numba_type_(self) -> Any:
        """What another kernel calls: the same function, compiled as a helper."""
        return numba.types.Dispatcher(self._twin)
