"""The Python package: how JAX finds the backend, and what a program on it gets where JAX tests the platform's name."""

import gc
import re
import textwrap
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.core import Primitive
from jax.extend.core.primitives import threefry2x32_p
from jax.interpreters import mlir

import hotstart
from command import succeeds
from hotstart import _jax_internals
from jax_process import run

pytestmark = pytest.mark.filterwarnings("error")


# Finding the backend.


def test_nothing_changes_until_the_platform_is_asked_for():
    run(
        """
        import logging, pathlib, sys
        def is_loaded():
            return "libhotstart_pjrt" in pathlib.Path("/proc/self/maps").read_text()
        def has_threads():
            return any("hotstart" in name.read_text() for name in pathlib.Path("/proc/self/task").glob("*/comm"))
        messages = []
        logging.getLogger("jax").setLevel(logging.INFO)
        logging.getLogger("jax").addFilter(messages.append)
        logging.getLogger("jax._src.xla_bridge").addFilter(messages.append)

        assert platform_of(jnp.arange(3) + 1) == jax.default_backend() == "cpu"
        assert "hotstart" in sys.modules and list(backends()) == ["cpu"] and not is_loaded()
        assert not any("hotstart" in message.getMessage() for message in messages)

        (device,) = jax.devices("hotstart")
        assert is_loaded() and not has_threads()
        assert platform_of(jax.device_put(np.arange(3), device) + 1) == "hotstart"
        assert jax.default_backend() == jax.devices("cpu")[0].platform == "cpu"
        """,
        "",
    )


def test_the_platform_can_be_the_first_thing_asked_for_and_survives_clearing():
    run(
        """
        assert jax.devices("hotstart")[0].platform == "hotstart" and jax.default_backend() == "cpu"
        clear_backends()
        assert jax.devices("hotstart")[0].platform == "hotstart" and jax.default_backend() == "cpu"
        clear_backends()
        jax.config.update("jax_platforms", "hotstart")
        assert platform_of(jnp.ones(2) + 1) == jax.devices("cpu")[0].platform == "hotstart"
        """,
        "cpu",
    )


def test_we_stand_in_for_cpu_and_xla_compiles_nothing():
    program = """
        import sys, warnings
        cpu = jax.devices("cpu")[0]
        assert cpu == jax.local_devices(backend="cpu")[0] == jax.devices()[0] and jax.device_count("cpu") == 1
        assert len(jnp.__array_namespace_info__().devices()) <= 2  # Ours once, and perhaps None.

        results = [jax.random.normal(jax.random.key(0), (3,)), jax.device_put(np.ones(2), cpu) * 2]
        results.append(jax.grad(lambda w: lax.scan(lambda c, x: (c * w, x), 1.0, np.ones(3))[0])(2.0))
        with jax.default_device("cpu"):
            results.append(jnp.arange(4).sum())
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            results.append(jax.jit(jnp.negative, backend="cpu")(1.0))
        exported = jax.export.deserialize(jax.export.export(jax.jit(jnp.square))(3.0).serialize())
        results.append(exported.call(3.0))
        assert [float(result) for result in results[2:]] == [12, 6, -1, 9]
        print(*{platform_of(result) for result in results}, *backends(), *exported.platforms)
    """
    program = "from jax import lax" + textwrap.dedent(program)

    # XLA dumps each module that it compiles, as the run on `cpu` shows.
    assert run(program, "hotstart", XLA_FLAGS="--xla_dump_to=ours") == "hotstart hotstart hotstart\n"
    assert run(program, "cpu", XLA_FLAGS="--xla_dump_to=theirs") == "cpu cpu cpu\n"
    assert list(Path("theirs").glob("*after_optimizations*"))
    assert not list(Path("ours").glob("*optimizations*"))


def test_the_command_comes_with_the_package():
    assert "cpu" in succeeds("devices")


# JAX's private names.


@pytest.mark.parametrize("name", _jax_internals.PRIVATE_NAMES)
def test_each_private_name_is_there_and_would_be_missed(name, monkeypatch):
    assert _jax_internals.obstacle() is None
    monkeypatch.delattr(*_jax_internals._locate(name))
    assert name.replace(":", ".") in _jax_internals.obstacle()


def test_private_names_are_in_one_module():
    sources = Path(hotstart.__file__).parent.glob("*.py")
    assert [path.name for path in sources if re.search(r"\b_src\b|import jaxlib|from jaxlib", path.read_text())] == [
        "_jax_internals.py"
    ]


@pytest.mark.parametrize(
    ("platforms", "damage", "reason"),
    [
        ("", "jax.__version_info__ = (0, 9, 0)", "needs JAX 0.10.2 or later"),
        ("cpu", "del jax._src.export._export.call_exported_p", "lacks jax._src.export._export.call_exported_p"),
    ],
)
def test_a_jax_that_we_cannot_serve_is_left_alone(platforms, damage, reason):
    output = run(
        f"""
        {damage}
        assert platform_of(jnp.ones(2) + 1) == "cpu"
        assert jax._src.xla_bridge.backends is backends and type(backends()) is dict
        def complain(ask):
            try:
                ask()
            except RuntimeError as error:
                print(error)
        complain(lambda: jax.devices("hotstart"))
        clear_backends()
        jax.config.update("jax_platforms", "hotstart")
        complain(jax.devices)
        """,
        platforms,
    )
    assert output.count(reason) == 2


# Lowering.


@pytest.mark.parametrize(
    ("branches", "ours", "xla"),
    [
        (["cpu", "tpu"], 0, 0),
        (["tpu", "default", "cpu"], 2, 2),
        (["tpu", "default"], 1, 1),
        (["cpu", "hotstart"], 1, 0),
    ],
)
def test_platform_dependent_takes_the_cpu_branch_unless_there_is_one_for_us(device, branches, ours, xla):
    def choose(x):
        return lax.platform_dependent(x, **{name: lambda x, n=n: x * n for n, name in enumerate(branches)})

    assert choose(1.0) == jax.jit(choose)(1.0) == jax.jit(jax.grad(choose))(1.0) == ours
    with jax.default_device(jax.devices("cpu")[0]):
        assert jax.jit(choose)(1.0) == xla


def test_platform_dependent_with_no_branch_for_us_is_an_error(device):
    with pytest.raises(NotImplementedError, match="hotstart"):
        jax.jit(lambda x: lax.platform_dependent(x, tpu=jnp.sin))(1.0)


def test_a_primitive_gets_our_rule_or_else_that_of_cpu_or_else_the_general_one(device):
    primitive = Primitive("scale")
    primitive.def_abstract_eval(lambda x: x)
    for factor, platform in enumerate([None, "cpu", "hotstart"]):
        rule = mlir.lower_fun(lambda x, factor=factor: x * factor, multiple_results=False)
        mlir.register_lowering(primitive, rule, platform=platform)
        assert jax.jit(lambda x: primitive.bind(x))(1.0) == factor


def test_a_cpu_rule_that_asks_for_the_platform_is_told_cpu(device):
    def lower(context, x):
        (platform,) = context.module_context.platforms
        if platform not in {"cpu", "cuda"}:
            raise ValueError(f"unsupported platform {platform}")
        assert context.module_context.get_backend() == device.client
        factor = 2 if platform == "cpu" else 3
        return mlir.lower_fun(lambda x: factor * inner.bind(x), multiple_results=False)(context, x)

    outer, inner = Primitive("outer"), Primitive("inner")
    for primitive in outer, inner:
        primitive.def_abstract_eval(lambda x: x)
    mlir.register_lowering(outer, lower, platform="cpu")
    for platform, term in ("cpu", 10), ("hotstart", 20):
        rule = mlir.lower_fun(lambda x, term=term: x + term, multiple_results=False)
        mlir.register_lowering(inner, rule, platform=platform)
    # Inside the rule and after it, our own rules apply.
    assert jax.jit(lambda x: inner.bind(outer.bind(x)))(1.0) == 2 * (1 + 20) + 20


@pytest.mark.parametrize(
    "shapes", [[(), (), (), ()], [(), (), (5,), (5,)], [(3, 1), (3, 1), (1, 4), (3, 4)], [(0,)] * 4]
)
def test_threefry_is_one_unrolled_pass_with_the_bits_of_xla(device, shapes):
    generator = np.random.default_rng(0)
    operands = [generator.integers(2**32, size=shape, dtype=np.uint32) for shape in shapes]
    threefry = jax.jit(threefry2x32_p.bind)
    assert "while" not in threefry.lower(*operands).as_text()
    got = threefry(*operands)
    np.testing.assert_array_equal(got, threefry(*jax.device_put(operands, jax.devices("cpu")[0])), strict=True)


def test_random_bits_under_a_mesh_and_of_a_symbolic_shape(device):
    def bits(x):
        return jax.random.bits(jax.random.key(7), x.shape)

    with jax.default_device(jax.devices("cpu")[0]):
        want = np.asarray(bits(np.ones(5)))
    exported = jax.export.export(jax.jit(bits), platforms=["hotstart"])(symbolic_vector())
    np.testing.assert_array_equal(exported.call(np.ones(5, np.float32)), want)
    with jax.set_mesh(jax.make_mesh((1,), ("x",), devices=[device])):
        np.testing.assert_array_equal(jax.jit(bits)(np.ones(5)), want)


@pytest.mark.skipif(not _jax_internals.SHARES_CONTEXTS, reason="this JAX shares contexts in its own way")
def test_our_modules_share_a_context_until_there_are_many_or_one_is_large(device):
    contexts = [jax.jit(lambda x, n=n: x + n).lower(1).compiler_ir().context for n in range(20)]
    assert 1 < len(set(contexts)) <= 4
    jax.jit(lambda x: x + np.arange(1 << 21, dtype=np.int32))(1)
    assert jax.jit(lambda x: -x).lower(1).compiler_ir().context not in contexts


# Exports.


def symbolic_vector():
    return jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)


@jax.jit
def scale_by_platform(x):
    return lax.platform_dependent(x, cpu=lambda x: x * 2, default=lambda x: x * 3)


@pytest.mark.parametrize("platforms", [["cpu"], ["tpu", "cpu"], ["hotstart"], ["tpu", "hotstart", "cpu"]])
def test_an_export_for_cpu_or_for_us_can_be_called(device, platforms):
    data = jax.export.export(scale_by_platform, platforms=platforms)(symbolic_vector()).serialize(vjp_order=1)
    call = jax.export.deserialize(data).call
    x = jnp.arange(3.0)
    assert call(x).devices() == {device}
    np.testing.assert_array_equal(call(x), [0, 2, 4])
    np.testing.assert_array_equal(jax.grad(lambda x: call(x).sum())(x), [2, 2, 2])


def test_an_export_for_another_platform_is_refused(device):
    exported = jax.export.export(scale_by_platform, platforms=["tpu"])(symbolic_vector())
    with pytest.raises(ValueError, match="was exported for platforms"):
        exported.call(jnp.ones(3))


# Arrays.


def test_donation_is_silent_and_consumes_the_argument(device):
    x = jnp.arange(1024.0)
    y = jax.jit(lambda x: x + 1, donate_argnums=0)(x)
    assert x.is_deleted()
    np.testing.assert_array_equal(y, np.arange(1024) + 1)


def test_asarray_takes_a_buffer_when_told_not_to_copy(device):
    np.testing.assert_array_equal(jnp.asarray(memoryview(np.arange(4, dtype=np.int32)), copy=False), range(4))


class Legacy:
    """Offers an array as DLPack did before 1.0, which is what many consumers still ask for."""

    def __init__(self, array):
        self.array = array
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, **_):
        return self.array.__dlpack__()


@pytest.mark.parametrize("offer", [lambda array: array, Legacy])
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "float16", "float32", "complex64"])
def test_numpy_takes_our_arrays_through_dlpack_without_a_copy(device, offer, dtype):
    want = np.arange(6).reshape(2, 3).astype(dtype)
    array = jnp.array(want)
    view = np.from_dlpack(offer(array))
    assert view.ctypes.data == array.unsafe_buffer_pointer() and not view.flags.writeable
    np.testing.assert_array_equal(view, want, strict=True)


@pytest.mark.parametrize("offer", [lambda array: array, Legacy])
@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e8m0fnu"])
def test_types_that_numpy_lacks_cross_dlpack(device, offer, dtype):
    want = np.array([0.5, 1, 2, 4]).astype(getattr(jnp, dtype))
    array = jax.device_put(want, device)
    theirs = jnp.from_dlpack(offer(array))
    assert theirs.devices() == {jax.devices("cpu")[0]}
    assert theirs.unsafe_buffer_pointer() == array.unsafe_buffer_pointer()
    np.testing.assert_array_equal(np.asarray(theirs), want, strict=True)


def test_what_dlpack_exported_outlives_donation_and_deletion(device):
    donated, deleted = jnp.arange(4096.0) * 2, jnp.arange(4096.0) + jnp.arange(4096.0)
    views = [np.from_dlpack(donated), np.from_dlpack(deleted)]
    jax.jit(lambda x: x * 0, donate_argnums=0)(donated).block_until_ready()
    deleted.delete()
    del donated, deleted
    gc.collect()
    jax.block_until_ready([jnp.full(4096, -1.0) for _ in range(4)])
    np.testing.assert_array_equal(views, [np.arange(4096) * 2] * 2)


def test_dlpack_options_and_odd_arrays(device):
    array = jnp.arange(4)
    copy = np.from_dlpack(array, copy=True)
    assert copy.ctypes.data != array.unsafe_buffer_pointer() and copy.tolist() == [0, 1, 2, 3]
    assert np.from_dlpack(jnp.float32(3)).tolist() == 3
    assert np.from_dlpack(jnp.ones((0, 2))).shape == (0, 2)
    with pytest.raises(BufferError):
        array.__dlpack__(dl_device=(2, 0))
    with pytest.raises(BufferError, match="int4"):
        jax.device_put(np.zeros(2, jnp.int4), device).__dlpack__()
    array.delete()
    with pytest.raises(RuntimeError, match="deleted"):
        np.from_dlpack(array)


def test_dlpack_import_copies_only_what_it_must():
    run(
        """
        import weakref
        memory = np.arange(10_000, dtype=np.float32)
        aligned = memory[-memory.ctypes.data % 64 // 4 :][:8192]
        array = jnp.from_dlpack(aligned, copy=False)
        assert platform_of(array) == "hotstart" and array.unsafe_buffer_pointer() == aligned.ctypes.data
        for source in aligned, aligned[1:], aligned.reshape(4, -1).T, aligned[::-3], aligned[:0]:
            np.testing.assert_array_equal(jnp.from_dlpack(source) + 1, source + 1)
        assert jnp.from_dlpack(aligned, copy=True).unsafe_buffer_pointer() != aligned.ctypes.data

        before = aligned.copy()
        jax.jit(lambda x: x * 0, donate_argnums=0)(array).block_until_ready()
        np.testing.assert_array_equal(aligned, before)

        ours = jnp.arange(64, dtype=jnp.bfloat16)
        assert jax.dlpack.from_dlpack(ours).unsafe_buffer_pointer() == ours.unsafe_buffer_pointer()
        copy = jax.dlpack.from_dlpack(ours, copy=True)
        assert copy.unsafe_buffer_pointer() != ours.unsafe_buffer_pointer()
        np.testing.assert_array_equal(np.asarray(copy), np.asarray(ours), strict=True)

        # The run is the last to hold the memory, while this thread waits for it with Python's lock held.
        lent = np.ones(4, np.float32)
        owner = weakref.ref(lent)
        slow = jax.jit(lambda x: jax.lax.while_loop(lambda y: y[0] < 1e7, lambda y: y + x, x))
        result = slow(jnp.from_dlpack(lent))
        del lent
        result.unsafe_buffer_pointer()
        del result
        assert owner() is None
        """,
        "hotstart",
    )


# The process.


def test_cpu_is_xla_when_it_is_listed_too_and_the_persistent_cache_serves_it_alone():
    run(
        """
        assert (jax.default_backend(), jax.devices("cpu")[0].platform) == ("hotstart", "cpu")
        jax.config.update("jax_compilation_cache_dir", "cache")
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        for factor, platform in enumerate(["hotstart", "cpu", "hotstart"]):
            def scale(x):
                return x * factor
            scale.__name__ = platform
            assert np.asarray(jax.jit(scale)(jax.device_put(2.0, jax.devices(platform)[0]))) == 2 * factor
        """,
        "hotstart,cpu",
    )
    assert [path.name.partition("-")[0] for path in Path("cache").glob("*-cache")] == ["jit_cpu"]


ENDLESS = "pending = jax.jit(lambda x: jax.lax.while_loop(lambda x: x > 0, jnp.sqrt, x))(2.0)"
COUNT = "jax.jit(lambda n: jax.lax.fori_loop(0, n, lambda _, x: x + 1, 0))(3_000_000)"


def test_exit_does_not_wait_for_pending_work_but_a_hook_can():
    source = f"""
        import atexit
        atexit.register(lambda: print(result, dependent.is_ready()))
        {ENDLESS}
        dependent = pending + 1
        result = {COUNT}
    """
    assert run(source, "hotstart") == "3000000 False\n"


def test_a_forked_child_computes_alone():
    source = f"""
        import os, signal, warnings
        {ENDLESS}
        count = jax.jit(lambda x: jax.lax.while_loop(lambda x: x.min() < 3, lambda x: x + 1, x))
        # Both are compiled here, since jaxlib needs its own threads for that.
        large, _ = count(jnp.ones(1 << 20)).block_until_ready(), pending + 1
        warnings.simplefilter("ignore")  # JAX and Python both advise against this.
        if os.fork() == 0:
            signal.alarm(20)
            print(np.asarray(count(large)).min())
            for impossible in (lambda: pending + 1, lambda: np.asarray(pending), lambda: jnp.cos(large)):
                try:
                    impossible()
                except (RuntimeError, ValueError) as error:
                    print("forked" in str(error), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run(source, "hotstart") == "3.0\n" + "True\n" * 3


def test_ctrl_c_ends_any_wait_other_signals_do_not_and_the_backend_goes_on():
    source = f"""
        import signal
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
        print(int({COUNT}))

        def pile_up(array):
            while True:
                array = array + 1

        {ENDLESS}
        pending + 1  # Compiled before the first signal.
        signal.signal(signal.SIGALRM, signal.default_int_handler)  # What Ctrl-C calls.
        for wait in jax.block_until_ready, np.asarray, float, np.from_dlpack, pile_up:
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                wait(pending)
            except KeyboardInterrupt:
                print(jnp.arange(4).sum(), end="")
    """
    assert run(source, "hotstart") == "3000000\n" + "6" * 5
