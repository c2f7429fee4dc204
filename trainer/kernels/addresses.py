"""Calling kernels, and reaching arrays, by their addresses.

A rollout calls its environment in this way, and an evaluation its network, so nothing is compiled once for
each pair. Nothing is checked: Python must keep the arrays alive, and the types must match exactly.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array


def address_of(compiled: Callable[..., int]) -> int:
    """The address for `call_at` of a kernel that returns an int. It is compiled or loaded if need be."""
    result = compiled.ready()  # type: ignore[attr-defined]
    if types.unliteral(result.signature.return_type) != types.int64:
        raise TypeError(f"{compiled} should return an int")
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def _call_at(typing: Any, address: Any, *arguments: Any) -> Any:
    kinds = [types.unliteral(kind) for kind in arguments]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function_type = context.call_conv.get_function_type(types.int64, kinds)
        module_function = cgutils.get_or_insert_function(
            builder.module, function_type, f"by_address_{len(builder.module.globals)}"
        )
        function = builder.inttoptr(values[0], module_function.type)
        given = cgutils.unpack_tuple(builder, values[1])
        return context.call_conv.call_function(builder, function, types.int64, kinds, given)[1]

    return types.int64(types.int64, types.StarArgTuple.from_types(kinds)), generate


def _array_at(typing: Any, address: Any, shape: Any, dtype: Any) -> Any:
    is_tuple = isinstance(shape, types.BaseTuple)
    kind = types.Array(dtype.dtype, len(shape) if is_tuple else 1, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sizes = cgutils.unpack_tuple(builder, values[1]) if is_tuple else [values[1]]
        item = context.get_data_type(kind.dtype)
        strides = [item_size := context.get_constant(types.intp, context.get_abi_sizeof(item))]
        for size in sizes[:0:-1]:
            strides.insert(0, builder.mul(strides[0], size))
        array = context.make_array(kind)(context, builder)
        data = builder.inttoptr(values[0], array.data.type)
        populate_array(array, data=data, shape=sizes, strides=strides, itemsize=item_size, meminfo=None)
        return array._getvalue()

    return kind(
        types.int64, types.UniTuple(types.int64, len(shape)) if is_tuple else types.int64, dtype
    ), generate


call_at: Callable[..., int] = intrinsic(_call_at)
"""In a kernel, `call_at(address, *arguments)` calls the kernel whose `address_of` that is."""
array_at: Callable[..., Any] = intrinsic(_array_at)
"""In a kernel, `array_at(address, shape, np.float32)` is a contiguous array over that memory."""
