"""Passes the targets and types of custom calls on to the plugin."""

import contextlib
import ctypes
import os
from collections.abc import Callable, Mapping
from typing import Any

from hotstart import _capsules, _plugin

_STAGES = ("instantiate", "prepare", "initialize", "execute")
_LEGACY = 0
_LAPACK = "lapack_"

_finders: list[Any] = []  # The plugin calls them for as long as the process lives.

# The targets that were registered for `cpu`, each with its traits, by name and API version.
_cpu_targets: dict[tuple[str, int], tuple[Any, int]] = {}
# The other registrations for each of JAX's platforms, until our backend for that one starts. From then on, None.
_waiting: dict[str, list[Callable[[], None]] | None] = {}
# One of those that we have already, or that we cannot serve, is no error until a program names it.
_REFUSALS = (ValueError, KeyError)


def _address(capsule: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(None if capsule is None else _capsules.address_in(capsule))


def _register(kind: str, name: str | bytes, *args: Any) -> None:
    function = getattr(_plugin.library(), f"hotstart_register_{kind}")
    function.restype = ctypes.c_char_p
    if message := function(name.encode() if isinstance(name, str) else name, *args):
        raise ValueError(message.decode(errors="replace"))


def register_target(name: str | bytes, target: Any, platform: str, api_version: int = 0, traits: int = 0) -> None:
    """`target` is a capsule, or for the FFI a dictionary of them by stage."""
    if api_version == _LEGACY:
        _register("legacy_target", name, platform.encode(), _address(target), ctypes.c_uint32(traits))
        return
    stages = target if isinstance(target, Mapping) else {"execute": target}
    addresses = (ctypes.c_void_p * len(_STAGES))(*(_address(stages.get(stage)) for stage in _STAGES))
    _register("ffi_target", name, platform.encode(), addresses, ctypes.c_uint32(traits))


def register_type(name: str, registration: Any) -> None:
    """`registration` is the capsule of a type's id, or a dictionary with that and the capsule of its description."""
    parts = registration if isinstance(registration, Mapping) else {"type_id": registration}
    _register("ffi_type", name, _address(parts["type_id"]), _address(parts.get("type_info")))


def _pass_on(platform: str, register: Callable[[], None]) -> None:
    if (waiting := _waiting.setdefault(platform, [])) is not None:
        waiting.append(register)
        return
    with contextlib.suppress(*_REFUSALS):
        register()


def note_target(platform: str, name: str | bytes, target: Any, api_version: int = 0, traits: int = 0) -> None:
    if platform == "cpu":
        _cpu_targets.setdefault((os.fsdecode(name), api_version), (target, traits))
    else:
        _pass_on(platform, lambda: register_target(name, target, platform, api_version, traits))


def note_type(platform: str, name: str, registration: Any) -> None:
    _pass_on(platform, lambda: register_type(name, registration))


def borrow(platform: str) -> None:
    """Takes over what is registered for one of JAX's platforms, now and later, except for the targets of `cpu`."""
    waiting, _waiting[platform] = _waiting.get(platform), None
    for register in waiting or ():
        _pass_on(platform, register)


def borrow_on_demand(gather: Callable[[], Mapping[str, Any]], load_lapack: Callable[[], None]) -> None:
    """Has the plugin take over the targets for `cpu` whenever a program names one that it lacks.

    `gather` notes what it can, and returns XLA's table, which adds those that were registered from C++. That table
    lacks the stage `instantiate`.
    """

    def find(wanted: bytes) -> None:
        # jaxlib's handlers crash unless LAPACK is loaded, which imports SciPy. So they wait until one is wanted.
        if wants_lapack := wanted.startswith(_LAPACK.encode()):
            load_lapack()
        for name, target in gather().items():
            note_target("cpu", name, target, api_version=int(isinstance(target, Mapping)))
        for (name, api_version), (target, traits) in list(_cpu_targets.items()):
            if wants_lapack or not name.startswith(_LAPACK):
                with contextlib.suppress(*_REFUSALS):
                    register_target(name, target, "cpu", api_version, traits)

    _finders.append(ctypes.CFUNCTYPE(None, ctypes.c_char_p)(find))
    _plugin.library().hotstart_add_finder(_finders[-1])
