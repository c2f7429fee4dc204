"""A function that numba compiles, or loads, when it is first needed."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from rlboard.trainer import compile_wait
from rlboard.trainer.kernels import cache
from rlboard.trainer.kernels.sources import source_digest

KERNELS: list["Kernel"] = []
"""Every kernel of the modules that have been imported."""


def _describe(value: Any) -> str:
    """A function's source and the values that it closes over, in words that are the same in any process."""
    function = getattr(value, "py_func", value)
    if not inspect.isfunction(function):
        return repr(value)
    closure = [_describe(cell.cell_contents) for cell in function.__closure__ or ()]
    source = source_digest(Path(inspect.getfile(function)))
    return f"{function.__qualname__} {function.__code__.co_firstlineno} {source} {closure}"


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """Has one signature, and is compiled when it is first bound or called, or a caller of it is compiled."""

    def __init__(self, function: Callable[..., Any], types: tuple[Any, ...], options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions={"nopython": True, **options})
        self.argument_types = types
        # Numba's is an OrderedDict, which hashes its keys at every look, and its types are slow to hash.
        self.overloads: dict[Any, Any] = {}
        self.was_compiled_here = False
        versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
        processor = self.targetctx.codegen().magic_tuple()
        key = repr((_describe(function), types, versions, processor, numba.config.BOUNDSCHECK))
        digest = hashlib.sha256(key.encode()).hexdigest()[:16]
        self.cache_name = f"{Path(inspect.getfile(function)).stem}.{function.__name__}-{digest}"
        # Its symbol is named after this, and must differ from that of any other kernel in the process.
        function.__qualname__ += f"-{digest}"
        KERNELS.append(self)

    def load(self) -> bool:
        """Loads it if it is in the cache, and says whether it is now ready."""
        with global_compiler_lock:
            if not self.overloads and (result := cache.load(self.cache_name, self.targetctx)):
                self.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
                self.add_overload(result)
                self.disable_compile()
        return bool(self.overloads)

    def ready(self) -> Any:
        """Numba's result of compiling it, after loading or compiling it if need be."""
        if not (self.overloads or self.load()):
            compile_wait.wait_for(self._compile_once)
        [result] = self.overloads.values()
        return result

    def _compile_once(self) -> None:
        with global_compiler_lock, cache.compiling_alone(self.cache_name):
            if not self.load():
                self._compile_and_save()

    def _compile_and_save(self) -> None:
        self.targetctx.refresh()
        result = self._compiler.compile(self.argument_types, None)
        cache.save(self.cache_name, result)
        self.add_overload(result)
        self.disable_compile()
        self.was_compiled_here = True

    def compile(self, signature: Any) -> Any:
        """Numba calls this as it compiles a caller, whose arguments it then converts to the one signature."""
        return self.ready().entry_point

    def _compile_for_args(self, *arguments: Any) -> "Kernel":
        """Numba calls this on the first call from Python, and then calls what it returns."""
        self.ready()
        return self
