"""The parts of DLPack that jaxlib does not offer a plugin: export, and an import that has to copy.

NumPy makes or takes the capsule, and owns its lifetime. It knows none of the narrow floating-point types, so it is
shown those as plain integers, by a change to the type in the capsule.
"""

import ctypes
from types import SimpleNamespace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from hotstart import _capsules

# The DLDevice of the host's memory.
HOST = (1, 0)

# DLDataTypeCode, for the types that NumPy does not export itself.
_TYPE_CODES = {
    "bfloat16": 4,
    "float8_e3m4": 7,
    "float8_e4m3": 8,
    "float8_e4m3b11fnuz": 9,
    "float8_e4m3fn": 10,
    "float8_e4m3fnuz": 11,
    "float8_e5m2": 12,
    "float8_e5m2fnuz": 13,
    "float8_e8m0fnu": 14,
}
_TYPE_NAMES = {code: name for name, code in _TYPE_CODES.items()}
_UNSIGNED_CODE = 1

# Where DLTensor.dtype.code lies in each kind of capsule.
_TYPE_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}


def _type_code(capsule: Any) -> ctypes.c_uint8:
    name = _capsules.name_of(capsule)
    return ctypes.c_uint8.from_address(_capsules.address_in(capsule) + _TYPE_CODE_OFFSETS[name])


class _Alias:
    """Describes the memory of `view` to NumPy anew, and keeps it alive."""

    def __init__(self, view: npt.NDArray[Any], dtype: np.dtype[Any], read_only: bool) -> None:
        self._view = view
        self.__array_interface__ = {
            "version": 3,
            "shape": view.shape,
            "strides": view.strides,
            "typestr": dtype.str,
            "data": (view.ctypes.data, read_only),
        }


def refusal(platform: str | None) -> BufferError:
    return BufferError(
        f"the memory of {platform} cannot be shared through DLPack; ask for a copy on the host, as "
        "np.from_dlpack(x, device='cpu') does"
    )


def export(
    array: Any,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
    writeable: bool = False,
) -> Any:
    """`__dlpack__` of the array API, for an array in host memory."""
    view = np.asarray(array)
    code = _TYPE_CODES.get(view.dtype.name)
    if code is None and not np.issubdtype(view.dtype, np.number) and view.dtype != np.bool_:
        raise BufferError(f"an array of {view.dtype} cannot be exported through DLPack")

    # Before DLPack 1.0 there is no read-only mark, and NumPy refuses to export what would need it.
    read_only = not writeable and max_version is not None and max_version >= (1, 0)
    alias = np.asarray(_Alias(view, view.dtype if code is None else np.dtype(f"u{view.itemsize}"), read_only))
    capsule = alias.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)
    if code is not None:
        _type_code(capsule).value = code
    return capsule


def view_of(capsule: Any) -> npt.NDArray[Any]:
    """Consumes a capsule of host memory."""
    code = _type_code(capsule)
    if name := _TYPE_NAMES.get(code.value):
        code.value = _UNSIGNED_CODE
    view = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
    return view.view(getattr(jnp, name)) if name else view
