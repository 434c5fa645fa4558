"""Every use of a name that JAX keeps private.

`register` runs in every JAX program and only changes how backends are looked up, and takes note of the custom calls
that are registered. The rest of JAX is adapted when our client is first created, and then acts differently for our
platforms alone. This module imports on any JAX, so that it can say why it cannot serve one.
"""

import contextlib
import dataclasses
import functools
import importlib
import itertools
import os
import threading
from collections.abc import Callable
from typing import Any

import jax

from hotstart import _platforms

OLDEST_JAX = (0, 10, 2)

# Each is an attribute of a module under jax._src. `_get` and `_wrap` reach no others.
PRIVATE_NAMES = (
    "api:device_put",
    "array:ArrayImpl.__dlpack__",
    "array:ArrayImpl.__dlpack_device__",
    "array:ArrayImpl._value",
    "buffer_callback:buffer_callback_p",
    "callback:emit_python_callback",
    "compilation_cache:is_cache_used",
    "compiler:backend_compile_and_load",
    "core:jaxpr_as_fun",
    "core:trace_state_clean",
    "custom_partitioning:custom_partitioning_p",
    "dispatch:RuntimeTokenSet.block_until_ready",
    "dispatch:RuntimeTokenSet.get_token_input",
    "dispatch:runtime_tokens",
    "distributed:global_state",
    "export._export:call_exported_p",
    "interpreters.mlir:ModuleContext.__init__",
    "interpreters.mlir:_lowerings",
    "interpreters.mlir:_platform_specific_lowerings",
    "interpreters.mlir:_platforms_with_donation",
    "interpreters.mlir:jaxpr_subcomp",
    "interpreters.mlir:make_ir_context",
    "interpreters.pxla:MeshComputation.cost_analysis",
    "interpreters.pxla:batched_device_put",
    "lax.control_flow.conditionals:cond_p",
    "lax.control_flow.conditionals:platform_index_p",
    "lax.linalg:initialize_lapack",
    "lax.parallel:pbroadcast_p",
    "lax.parallel:precv_p",
    "lax.parallel:psend_p",
    "lib:_jax.dlpack_managed_tensor_to_buffer",
    "lib:xla_client._custom_callback",
    "lib:xla_client._custom_type_id",
    "lib:xla_client.custom_call_targets",
    "lib:xla_client.load_pjrt_plugin_dynamically",
    "lib:xla_client.register_custom_call_handler",
    "lib:xla_client.register_custom_call_target",
    "lib:xla_client.register_custom_type",
    "lib:xla_client.register_custom_type_handler",
    "numpy.array_constructors:_get_platform",
    "random.threefry2x32:threefry2x32_p",
    "typing:DLDeviceType",
    "xla_bridge:_backend_errors",
    "xla_bridge:_backend_factories",
    "xla_bridge:_backend_lock",
    "xla_bridge:_backends",
    "xla_bridge:backends",
    "xla_bridge:make_pjrt_c_api_client",
    "xla_bridge:register_backend_factory",
)

# Below that of every backend of JAX's own, so that we are the default only when listed first.
_PRIORITY = -100

# The modules of `lower_fun` and `ffi_lowering`, which make lowering rules for JAX and for libraries alike.
RULE_MAKERS = ("jax._src.interpreters.mlir", "jax._src.ffi")

# jaxlib's name for `cpu` in its tables of custom calls.
_XLA_CPU = "Host"
# The platform that each name in those tables stands for, in lower case.
_TARGET_PLATFORMS = {"host": "cpu", "cpu": "cpu", "gpu": "cuda", "cuda": "cuda", "rocm": "rocm"}

# From the plugin's message for a wait that a signal cut short.
_INTERRUPTED = "interrupted by a signal"

# An MLIR context keeps every constant of its modules until the last of them is gone, so few may share one, and none
# after a large one.
SHARES_CONTEXTS = getattr(jax, "__version_info__", ()) < (0, 11, 1)  # Later versions do so themselves.
_MODULES_PER_CONTEXT = 16
_MAX_SHARED_BYTES = 1 << 22

_distributed_clients = itertools.count()


def _locate(name: str) -> tuple[Any, str]:
    assert name in PRIVATE_NAMES, name
    module, _, path = name.partition(":")
    *parents, attribute = path.split(".")
    return functools.reduce(getattr, parents, importlib.import_module(f"jax._src.{module}")), attribute


def _get(name: str) -> Any:
    return getattr(*_locate(name))


def _has(name: str) -> bool:
    try:
        owner, attribute = _locate(name)
    except (AttributeError, ImportError):
        return False
    return attribute in vars(owner)


def _wrap(name: str) -> Callable[[Callable[..., Any]], None]:
    """Puts the decorated function in the place of JAX's function or property, which it is given as a first argument."""

    def replace(wrapper: Callable[..., Any]) -> None:
        owner, attribute = _locate(name)
        original = getattr(owner, attribute)
        if is_property := isinstance(original, property):
            original = original.fget

        @functools.wraps(original)
        def wrapped(*args: Any, **options: Any) -> Any:
            return wrapper(original, *args, **options)

        setattr(owner, attribute, property(wrapped) if is_property else wrapped)

    return replace


def obstacle() -> str | None:
    """Why we cannot serve this JAX, if we cannot."""
    if getattr(jax, "__version_info__", ()) < OLDEST_JAX:
        return f"Hotstart needs JAX {'.'.join(map(str, OLDEST_JAX))} or later, but this is JAX {jax.__version__}"
    if missing := [f"jax._src.{name.replace(':', '.')}" for name in PRIVATE_NAMES if not _has(name)]:
        return f"this version of Hotstart cannot serve JAX {jax.__version__}, which lacks {', '.join(missing)}"
    return None


def register() -> None:
    if reason := obstacle():
        _register_refusal(reason)
        return

    _watch_registrations()
    # JAX discovers plugins from inside `backends`, so the call that is under way needs preparing as well.
    _prepare_backends()

    @_wrap("xla_bridge:backends")
    def backends(original: Callable[[], Any]) -> Any:
        _prepare_backends()
        return original()


def _register_refusal(reason: str) -> None:
    def refuse() -> None:
        raise RuntimeError(reason)

    for platform in {_platforms.CPU, *_listed()}:
        if _has("xla_bridge:register_backend_factory"):
            _get("xla_bridge:register_backend_factory")(platform, refuse, priority=_PRIORITY)
        # JAX never calls the factory of a platform that JAX_PLATFORMS leaves out.
        if _has("xla_bridge:_backend_errors"):
            _get("xla_bridge:_backend_errors")[platform] = reason


# Finding backends.


def _listed() -> list[str]:
    """Those of our platforms that the user has named."""
    return [name for name in (jax.config.values["jax_platforms"] or "").split(",") if name in _platforms.ALL]


def _register_factory(platform: str) -> None:
    """Waits until we are asked for, because by default JAX creates every backend that has a factory."""
    if platform not in _get("xla_bridge:_backend_factories"):
        create = functools.partial(_create_client, platform)
        _get("xla_bridge:register_backend_factory")(platform, create, priority=_PRIORITY)


class _Backends(dict[str, Any]):
    """JAX's table of clients. It gains our CPU on demand, and answers with that for a `cpu` that the user left out."""

    _creating = threading.Lock()

    def get(self, platform: str, default: Any = None) -> Any:
        if platform == "cpu" and "cpu" not in self and _listed():
            platform = _platforms.CPU
        if platform == _platforms.CPU:
            with self._creating:
                if platform not in self:
                    _register_factory(platform)
                    self[platform] = _create_client(platform)
        elif platform in _platforms.GPUS and platform not in self:
            _get("xla_bridge:_backend_errors").setdefault(platform, "it starts only if JAX_PLATFORMS names it")
        return super().get(platform, default)


def _prepare_backends() -> None:
    """Runs whenever JAX may be about to create its backends, which it does again after `clear_backends`."""
    with _get("xla_bridge:_backend_lock"):
        if not isinstance(table := _get("xla_bridge:_backends"), _Backends):
            setattr(*_locate("xla_bridge:_backends"), _Backends(table))
            for platform in _platforms.GPUS:
                _get("xla_bridge:_backend_factories").pop(platform, None)
    for platform in _listed():
        _register_factory(platform)


def _create_client(platform: str) -> Any:
    """One plugin, which JAX knows by the CPU's name, makes the clients of all our platforms."""
    from hotstart import _devices

    _load()
    options: dict[str, str | int] = {
        "platform_name": platform,
        "driver": _platforms.driver_of(platform),
        "devices": _devices.count_in_jax(),
    }
    # Each process makes the clients that are listed, and in the same order. Any other may be made by one alone.
    if (job := _get("distributed:global_state")).client is not None and platform in _listed():
        options["address"] = _devices.own_address(job.coordinator_address)
        options["store_prefix"] = f"hotstart/{next(_distributed_clients)}/"
    client = _get("xla_bridge:make_pjrt_c_api_client")(_platforms.CPU, options)
    _add_platform(platform)
    return client


@functools.cache
def _add_platform(platform: str) -> None:
    from hotstart import _targets

    _get("interpreters.mlir:_platforms_with_donation").append(platform)
    _get("lib:xla_client.register_custom_type_handler")(platform, _targets.register_type)
    _get("lib:xla_client.register_custom_call_handler")(platform, _targets.register_target)
    if counterpart := _platforms.COUNTERPARTS.get(platform):
        _targets.borrow(counterpart)
    _adapt_lowering(platform)


@functools.cache
def _load() -> None:
    from hotstart import _aliases, _plugin

    _get("lib:xla_client.load_pjrt_plugin_dynamically")(_platforms.CPU, str(_plugin.path()))
    _borrow_cpu_targets()
    _add_platform(_platforms.CPU)
    _wrap("interpreters.mlir:jaxpr_subcomp")(_aliases.lower_jaxpr)
    _adapt_callbacks()
    _shorten_compilation()
    _analyse_lowered_costs()
    _adapt_arrays()
    _bypass_compilation_cache()


# Custom calls.


def _note_queued_registrations(*platforms: str) -> None:
    from hotstart import _targets

    for queues, note in (("_custom_type_id", _targets.note_type), ("_custom_callback", _targets.note_target)):
        for name, queue in list(_get(f"lib:xla_client.{queues}").items()):
            if (platform := _TARGET_PLATFORMS.get(name.lower())) in platforms:
                for entry in queue:
                    note(platform, *entry)


def _watch_registrations() -> None:
    """XLA does not give back the whole of what is registered for its platforms, so we take note on the way in.

    No client exists yet when JAX discovers its plugins, so what came earlier still waits in jaxlib's queues, unless a
    vendor's plugin was discovered first and has emptied its own.
    """
    from hotstart import _targets

    @_wrap("lib:xla_client.register_custom_call_target")
    def register_target(original: Any, name: Any, fn: Any, platform: str = "cpu", *args: Any, **options: Any) -> None:
        original(name, fn, platform, *args, **options)
        if known := _TARGET_PLATFORMS.get(platform.lower()):
            _targets.note_target(known, name, fn, *args, **options)

    @_wrap("lib:xla_client.register_custom_type")
    def register_type(original: Any, type_name: str, type_id: Any, platform: str = "cpu") -> None:
        original(type_name, type_id, platform)
        if known := _TARGET_PLATFORMS.get(platform.lower()):
            _targets.note_type(known, type_name, type_id)

    _note_queued_registrations(*_TARGET_PLATFORMS.values())


def _borrow_cpu_targets() -> None:
    from hotstart import _targets

    def gather() -> Any:
        _note_queued_registrations("cpu")
        return _get("lib:xla_client.custom_call_targets")(_XLA_CPU)

    _targets.borrow_on_demand(gather, _get("lax.linalg:initialize_lapack"))


# Lowering.


def _choose_branch(platform: str, branches: Any) -> Any:
    """Adds `platform` to those of the branch of a `platform_dependent` that it is to take. None is the default's."""
    chosen = _platforms.choose(platform, [name for names in branches for name in names or ()], None in branches)
    return tuple((*names, platform) if names and chosen in names else names for names in branches)


def _adapt_lowering(platform: str) -> None:
    from jax.interpreters import mlir

    from hotstart import _rules, _threefry

    general = _get("interpreters.mlir:_lowerings")
    tables = _get("interpreters.mlir:_platform_specific_lowerings")
    rules = tables[platform] = _rules.Rules(platform, tables, general)

    # This rule is one op, LuDecomposition, which needs neither tracing nor, for small matrices, LAPACK.
    rules[jax.lax.linalg.lu_p] = tables["tpu"][jax.lax.linalg.lu_p]

    def rule_for(name: str) -> Callable[[Callable[..., Any]], None]:
        """Makes the decorated function our rule for a primitive. Its first argument is the general rule."""
        primitive = _get(name)
        entry = general[primitive]
        return lambda rule: rules.update(
            {primitive: dataclasses.replace(entry, rule=functools.partial(rule, entry.rule))}
        )

    @rule_for("lax.control_flow.conditionals:platform_index_p")
    def platform_index(lower: Any, context: Any, *, platforms: Any) -> Any:
        return lower(context, platforms=_choose_branch(platform, platforms))

    @rule_for("lax.control_flow.conditionals:cond_p")
    def cond(lower: Any, context: Any, *args: Any, **params: Any) -> Any:
        if branches := params.get("branches_platforms"):
            params["branches_platforms"] = _choose_branch(platform, branches)
        return lower(context, *args, **params)

    @rule_for("export._export:call_exported_p")
    def call_exported(lower: Any, context: Any, *args: Any, exported: Any, **params: Any) -> Any:
        # In an export for several platforms the position selects the code, so we take the place of another.
        if (chosen := _platforms.choose(platform, exported.platforms)) not in (platform, None):
            platforms = tuple(platform if name == chosen else name for name in exported.platforms)
            exported = dataclasses.replace(exported, platforms=platforms)
        return lower(context, *args, exported=exported, **params)

    # The function is partitioned as any other is, and what cannot be gets whole operands.
    @rule_for("custom_partitioning:custom_partitioning_p")
    def custom_partitioning(_: Any, context: Any, *args: Any, call: Any, **params: Any) -> Any:
        return mlir.lower_fun(_get("core:jaxpr_as_fun")(call), multiple_results=True)(context, *args)

    # JAX has these only for GPUs.
    for name in ("pbroadcast_p", "precv_p", "psend_p"):
        entry = tables["cuda"][primitive := _get(f"lax.parallel:{name}")]
        rules[primitive] = dataclasses.replace(entry, rule=functools.partial(_lower_as_for_cuda, entry.rule))

    rule_for("buffer_callback:buffer_callback_p")(_lower_callback)

    @rule_for("random.threefry2x32:threefry2x32_p")
    def threefry(lower: Any, context: Any, *args: Any) -> Any:
        result = context.avals_out[0]
        if result.sharding.mesh.empty and all(isinstance(extent, int) for extent in result.shape):
            return _threefry.emit(*args)
        return lower(context, *args)


def _lower_as_for_cuda(lower: Any, context: Any, *args: Any, **params: Any) -> Any:
    return lower(context.replace(module_context=context.module_context.replace(platforms=("cuda",))), *args, **params)


def _is_one_of_ours(platforms: Any) -> bool:
    return len(platforms) == 1 and platforms[0] in _platforms.ALL


# Callbacks.


def _lower_callback(lower: Any, context: Any, *args: Any, **params: Any) -> Any:
    """JAX refuses callbacks on a platform that it does not know, so for us they are lowered as for `cpu`."""
    from hotstart import _callbacks

    module = context.module_context
    if _is_one_of_ours(module.platforms):
        numbering = _callbacks.Numbering(module.host_callbacks)
        module = module.replace(platforms=("cpu",), backend=None, host_callbacks=numbering)
        context = context.replace(module_context=module)
    return lower(context, *args, **params)


def _adapt_callbacks() -> None:
    from jax.interpreters import mlir

    from hotstart import _callbacks

    @_wrap("callback:emit_python_callback")
    def emit(original: Any, ctx: Any, *args: Any, **params: Any) -> Any:
        return _lower_callback(original, ctx, *args, **params)

    if "emit_python_callback" in vars(mlir):
        vars(mlir)["emit_python_callback"] = _get("callback:emit_python_callback")

    # JAX makes arrays of a callback's operands by its most general route, which is most of the cost of a call.
    @_wrap("api:device_put")
    def put_operands(original: Any, *args: Any, **options: Any) -> Any:
        if len(args) != 2 or options or not _callbacks.are_operands(args[0]) or not isinstance(args[1], jax.Device):
            return original(*args, **options)
        operands, device = args
        return tuple(put(operand, device) for operand in operands)

    def is_ours(token: Any) -> bool:
        return any(device.platform in _platforms.ALL for device in token._buf.sharding.device_set)

    # JAX would wait for the token of the last call, and raise that call's error from this one.
    @_wrap("dispatch:RuntimeTokenSet.get_token_input")
    def next_token(original: Any, tokens: Any, effect: Any, devices: Any) -> Any:
        if (token := tokens.current_tokens.get(effect)) is not None and is_ours(token):
            if tuple(token._buf.sharding._device_assignment) == tuple(devices):
                return token
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                token.block_until_ready()
            del tokens.current_tokens[effect]
        return original(tokens, effect, devices)

    def forget_tokens(tokens: Any) -> None:
        for effect in [effect for effect, token in tokens.current_tokens.items() if is_ours(token)]:
            del tokens.current_tokens[effect]
        for device in [device for device in tokens.output_runtime_tokens if device.platform in _platforms.ALL]:
            del tokens.output_runtime_tokens[device]

    # JAX would report a failed token at every barrier, also when a result has reported it or later runs have succeeded.
    @_wrap("dispatch:RuntimeTokenSet.block_until_ready")
    def barrier(original: Any, tokens: Any) -> None:
        if any(device.platform in _platforms.ALL for device in tokens.output_runtime_tokens):
            _callbacks.settle()
            if not _callbacks.has_unseen_failure():
                forget_tokens(tokens)
        try:
            original(tokens)
        except jax.errors.JaxRuntimeError:
            forget_tokens(tokens)
            raise

    _callbacks.serve(take_effects=lambda: forget_tokens(_get("dispatch:runtime_tokens")))


# Compiling.


def _shorten_compilation() -> None:
    """A new MLIR context, and a conversion to a portable artifact, each take longer than we need to compile."""
    from hotstart import _handover

    make_context = _get("interpreters.mlir:make_ir_context")
    this_thread = threading.local()
    process = os.getpid()

    @_wrap("interpreters.mlir:ModuleContext.__init__")
    def share_context(original: Any, module_context: Any, **fields: Any) -> None:
        if SHARES_CONTEXTS and fields.get("context") is None and _is_one_of_ours(fields.get("platforms", ())):
            if not getattr(this_thread, "contexts", None):
                this_thread.contexts = [make_context()] * _MODULES_PER_CONTEXT
            fields["context"] = this_thread.contexts.pop()
        original(module_context, **fields)

    @_wrap("compiler:backend_compile_and_load")
    def hand_over(original: Any, backend: Any, module: Any, *args: Any, **more: Any) -> Any:
        # XLA's calls come this way too, so any other form of arguments must pass.
        devices, options, _ = args if len(args) == 3 and not more else ((), None, None)
        if backend.platform not in _platforms.ALL or options is None:
            return original(backend, module, *args, **more)
        if os.getpid() != process:
            raise RuntimeError(
                "a forked process cannot compile, since jaxlib does so on threads that only its parent has; call the "
                "function once before the fork, or start processes with multiprocessing's 'spawn' or 'forkserver'"
            )
        if len(devices) == 1 and (data := _handover.pack(module)):
            if len(data) > _MAX_SHARED_BYTES:
                this_thread.contexts = []
            try:
                return backend.deserialize_executable(data, devices, options)
            except jax.errors.JaxRuntimeError as error:
                if not _handover.may_convert_better(error):
                    raise
        # The plugin holds the callbacks itself.
        return original(backend, module, devices, options, ())


def _bypass_compilation_cache() -> None:
    """We compile sooner than the persistent cache could be read.

    JAX decides once, from the first backend that compiles, whether all of them use it. So it must never see ours.
    """

    @_wrap("compilation_cache:is_cache_used")
    def is_cache_used(original: Any, backend: Any) -> Any:
        return backend.platform not in _platforms.ALL and original(backend)


def _analyse_lowered_costs() -> None:
    """JAX gives a plugin's lowered programs no costs, which Flax's `tabulate` would show as 0 flops."""

    @_wrap("interpreters.pxla:MeshComputation.cost_analysis")
    def cost_analysis(original: Any, lowered: Any) -> Any:
        is_ours = lowered.compile_args["backend"].platform in _platforms.ALL
        return lowered.compile().cost_analysis() if is_ours else original(lowered)


# Arrays.

_get_once = functools.cache(_get)


@functools.lru_cache(maxsize=1024)
def _type_and_sharding(shape: tuple[int, ...], dtype: Any, device: Any) -> tuple[Any, Any]:
    sharding = jax.sharding.make_single_device_sharding(device)  # type: ignore[no-untyped-call]
    return jax.core.ShapedArray(shape, dtype), sharding


def put(array: Any, device: Any) -> Any:
    """`jax.device_put` for a NumPy array of a type that JAX keeps, but quicker, and concrete under any trace."""
    put_shards = _get_once("interpreters.pxla:batched_device_put")
    return put_shards(*_type_and_sharding(array.shape, array.dtype, device), [array], [device])


def is_staging() -> bool:
    """Whether operations are being recorded in a program, as under `jit`, and not run at once, as under `grad`."""
    return not _get_once("core:trace_state_clean")() and isinstance(jax.lax.iota("uint8", 1), jax.core.Tracer)


def _adapt_arrays() -> None:
    from hotstart import _dlpack

    def platform_of(array: Any) -> str | None:
        devices = array.sharding.device_set
        return next(iter(devices)).platform if len(devices) == 1 else None

    def is_on_gpu(array: Any) -> bool:
        return platform_of(array) in _platforms.GPUS and array.sharding.memory_kind in (None, "device")

    @_wrap("array:ArrayImpl.__dlpack_device__")
    def dlpack_device(original: Any, array: Any) -> Any:
        if is_on_gpu(array):
            raise _dlpack.refusal(platform_of(array))
        return (_get("typing:DLDeviceType").kDLCPU, 0) if platform_of(array) in _platforms.ALL else original(array)

    @_wrap("array:ArrayImpl.__dlpack__")
    def dlpack(original: Any, array: Any, **options: Any) -> Any:
        if platform_of(array) not in _platforms.ALL:
            return original(array, **options)
        if is_on_gpu(array):
            if tuple(options.get("dl_device") or ()) != _dlpack.HOST or options.get("copy") is False:
                raise _dlpack.refusal(platform_of(array))
            options["copy"] = True  # JAX keeps the host's copy that it has made.
        return _dlpack.export(array.block_until_ready(), **options)

    @_wrap("lib:_jax.dlpack_managed_tensor_to_buffer")
    def from_dlpack(original: Any, capsule: Any, device: Any, stream: Any, copy: bool | None, *rest: Any) -> Any:
        if device.platform != _platforms.CPU or copy is False:
            return original(capsule, device, stream, copy, *rest)
        if copy is None:
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                return original(capsule, device, stream, False, *rest)
        view = _dlpack.view_of(capsule)
        with jax.ensure_compile_time_eval():
            array = jax.device_put(view, device)
            is_borrowed = array.unsafe_buffer_pointer() == view.ctypes.data
            return jax.device_put(array, device, may_alias=False) if is_borrowed else array

    # jaxlib does not look for signals during this wait, so the plugin gives up when one arrives. Back in Python the
    # handler runs: Ctrl-C raises KeyboardInterrupt, and after a handler that returns, the wait goes on.
    @_wrap("array:ArrayImpl._value")
    def to_numpy(original: Any, array: Any) -> Any:
        while True:
            try:
                return original(array)
            except jax.errors.JaxRuntimeError as error:
                if _INTERRUPTED not in str(error):
                    raise

    # By this, jnp.asarray(buffer, copy=False) decides whether the device's memory is the host's.
    @_wrap("numpy.array_constructors:_get_platform")
    def get_platform(original: Any, place: Any) -> Any:
        platform = original(place)
        return "cpu" if platform == _platforms.CPU else platform
