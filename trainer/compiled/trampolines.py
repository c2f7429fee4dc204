"""Tiny functions that call a kernel with the arguments that a frame holds.

A frame is an array of 64-bit words: the trampoline's address, the kernel's, and then its arguments.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock


class Argument(NamedTuple):
    kind: str
    """LLVM's name for its type."""
    in_cell: bool
    """Whether the frame holds its address, and not its value."""


Layout = tuple[Argument, ...]

_addresses: dict[Layout, int] = {}
_engines: list[Any] = []
"""They own the machine code."""


def _source(name: str, layout: Layout) -> str:
    """The trampoline in LLVM's assembly language, which is quicker to write as text than with a builder."""
    lines = [f"define void @{name}(ptr %frame) nounwind {{"]
    for place, (kind, in_cell) in enumerate(layout, start=2):
        lines.append(f"%place{place} = getelementptr i64, ptr %frame, i64 {place}")
        source = f"%place{place}"
        if in_cell:
            lines.append(f"%cell{place} = load ptr, ptr {source}")
            source = f"%cell{place}"
        if kind in ("i1", "i8"):
            lines.append(f"%word{place} = load i64, ptr {source}")
            lines.append(f"%value{place} = trunc i64 %word{place} to {kind}")
        else:
            lines.append(f"%value{place} = load {kind}, ptr {source}")
    arguments = ", ".join(f"{kind} %value{place}" for place, (kind, _) in enumerate(layout, start=2))
    lines += ["%second = getelementptr i64, ptr %frame, i64 1", "%kernel = load ptr, ptr %second"]
    return "\n".join([*lines, f"call i32 %kernel({arguments})", "ret void", "}"])


def trampolines_for(layouts: Sequence[Layout]) -> list[int]:
    """The address of a trampoline for each layout. New ones are compiled together, in a few milliseconds."""
    with global_compiler_lock:
        if new := [layout for layout in dict.fromkeys(layouts) if layout not in _addresses]:
            names = [f"trampoline{number}" for number in range(len(new))]
            module = binding.parse_assembly("\n".join(map(_source, names, new)))
            machine = binding.Target.from_default_triple().create_target_machine(opt=0, jit=True)
            engine = binding.create_mcjit_compiler(module, machine)
            engine.finalize_object()
            _engines.append(engine)
            _addresses.update(zip(new, map(engine.get_function_address, names), strict=True))
    return [_addresses[layout] for layout in layouts]
