"""Turns an object of the buffer protocol into an address, a count and a datatype."""

import ctypes
import functools
import re
import struct
import sys
from typing import Any, Literal, NamedTuple, TypeAlias

from ._binding import library, value_of
from ._errors import InvalidError

# Before Python 3.12 no type stands for the buffer protocol, and NumPy's arrays lack that one.
Buffer: TypeAlias = Any
Dtype: TypeAlias = Literal[
    "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64",
    "float16", "float32", "float64", "bfloat16", "bool", "float8_e4m3", "float8_e5m2",
    "complex64", "complex128",
    "int16_int32", "int32_int32", "int64_int32", "float32_int32", "float64_int32",
]  # fmt: skip

NATIVE_ORDER = "@=<" if sys.byteorder == "little" else "@=>!"
KINDS = {
    **dict.fromkeys("bhilqn", "int"),
    **dict.fromkeys("BHILQNc", "uint"),
    **dict.fromkeys("efd", "float"),
    **dict.fromkeys(["Zf", "Zd", "F", "D"], "complex"),
}
# A struct of two fields, each with its byte order and code, and the padding between them.
TWO_FIELDS = re.compile(r"T\{([@=<>!^]?)(\w):[^:]*:((?:\d*x)*)([@=<>!^]?)(\w):[^:]*:(?:\d*x)*\}")
PAIR_VALUES = ("int16", "int32", "int64", "float32", "float64")

# A Py_buffer is 11 words at most, and the address is the first.
Export = ctypes.c_void_p * 11
get_buffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, Export, ctypes.c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi)
)
release_buffer = ctypes.PYFUNCTYPE(None, Export)(("PyBuffer_Release", ctypes.pythonapi))
first_byte = ctypes.c_char.from_buffer


class Region(NamedTuple):
    """While the view lives, its owner can neither free nor move the memory."""

    view: memoryview
    address: int | None
    elements: int
    dtype: str


class Blocks(NamedTuple):
    """Stands for a buffer with a block for each rank, where each block is a buffer of its own."""

    parts: list[Buffer]


def pair_of(code: str, width: int) -> str:
    """The datatype of a struct, which must lie as C lays out a value and then its index."""
    fields = TWO_FIELDS.fullmatch(code)
    if fields and {fields[2], fields[5]} <= KINDS.keys() - {"n", "N", "F", "D"}:
        orders = fields[1] or "@", fields[4] or fields[1] or "@"
        value_bytes, index_bytes = (
            struct.calcsize(order.replace("^", "@") + letter)
            for order, letter in zip(orders, (fields[2], fields[5]), strict=True)
        )
        value = f"{KINDS[fields[2]]}{8 * value_bytes}"
        offset = value_bytes + struct.calcsize(fields[3])
        offset += -offset % index_bytes if orders[1] == "@" else 0
        if (
            all(order in f"^{NATIVE_ORDER}" for order in orders)
            and value in PAIR_VALUES
            and (KINDS[fields[5]], index_bytes) == ("int", 4)
            and width == 2 * offset == 2 * max(value_bytes, index_bytes)
        ):
            return f"{value}_int32"
    raise InvalidError(
        f"it has structs of {width} bytes and the format {code!r}; Tutti takes only pairs of a "
        f"value ({', '.join(PAIR_VALUES)}) and then an int32, with the padding and byte order of "
        'their C struct, as from numpy.dtype([("value", "f8"), ("index", "i4")], align=True)'
    )


@functools.lru_cache(maxsize=256)
def element_of(code: str, width: int, dtype: str | None) -> tuple[str, int]:
    """The datatype and its size. `dtype` can name what bytes or unsigned integers stand for."""
    bare = code.lstrip(NATIVE_ORDER)
    if bare.startswith("T{"):
        own = pair_of(code, width)
    elif bare == "?":
        own = "bool"
    elif bare in KINDS:
        own = f"{KINDS[bare]}{8 * width}"
    else:
        raise InvalidError(
            f"it has elements of the format {code!r}; Tutti takes booleans, and numbers of up to "
            "64 bits in this machine's byte order"
        )
    if dtype is None:
        return own, width
    value = value_of("dtype", dtype)
    name, size = library().tutti_dtype_name(value).decode(), library().tutti_dtype_size(value)
    if own not in (name, "uint8", f"uint{8 * size}"):
        raise InvalidError(f"it holds {own}, not {dtype}")
    return name, size


def region_of(what: str, buffer: Buffer, dtype: str | None, written: bool) -> Region:
    try:
        view = memoryview(buffer)
    except TypeError:
        raise TypeError(f"{what} must be a buffer, not {type(buffer).__name__}") from None
    except (ValueError, BufferError) as error:
        raise InvalidError(f"{what} cannot be read as a buffer: {error}") from None
    try:
        name, size = element_of(view.format, view.itemsize, dtype)
    except InvalidError as error:
        raise InvalidError(f"{what}: {error}") from None
    if written and view.readonly:
        raise InvalidError(f"{what} is read-only, and the call writes to it")
    if view.nbytes % size:
        raise InvalidError(f"{what} has {view.nbytes} bytes, which is no whole number of {name}")
    if view.nbytes == 0:
        return Region(view, None, 0, name)
    if not view.c_contiguous:
        raise InvalidError(f"{what} is not contiguous in C's order; pass a copy that is")
    if not view.readonly:  # several times as fast as the way that any buffer can take
        return Region(view, ctypes.addressof(first_byte(view)), view.nbytes // size, name)
    export = Export()
    get_buffer(view, export, 0)
    release_buffer(export)
    return Region(view, export[0], view.nbytes // size, name)


def numpy_dtype(region: Region) -> Any:
    """Pairs keep their fields' names. The floats that NumPy lacks are unsigned integers."""
    import numpy

    if region.view.format.startswith("T{") and isinstance(region.view.obj, numpy.ndarray):
        return region.view.obj.dtype
    if region.dtype.endswith("_int32"):
        value = region.dtype.removesuffix("_int32")
        return numpy.dtype([("value", value), ("index", "int32")], align=True)
    if region.dtype.startswith(("bfloat", "float8")):
        return numpy.dtype(f"u{library().tutti_dtype_size(value_of('dtype', region.dtype))}")
    return numpy.dtype(region.dtype)
