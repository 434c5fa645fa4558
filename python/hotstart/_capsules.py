"""Looks inside Python's capsules."""

import ctypes
from typing import Any

# Prototypes of our own, since those of `ctypes.pythonapi` are shared with the whole process.
name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def address_in(capsule: Any) -> int:
    return int(_pointer(capsule, name_of(capsule)))
