"""Files as NumPy writes them go through a program that returns its arguments."""

from pathlib import Path

import numpy as np
import pytest

from command import assert_same, fails, identity, outputs, save

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]


def sample(dtype, shape=(2, 3, 5)):
    return np.asarray(np.random.default_rng(0).integers(2 if dtype == "?" else 120, size=shape)).astype(dtype)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,), (2, 3, 5)])
def test_every_type(shape):
    arrays = [sample(dtype, shape) for dtype in DTYPES]
    assert_same(outputs(identity(*arrays), *save(*arrays)), arrays)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("byte_order", "<>")
def test_orders(order, byte_order):
    arrays = [sample(dtype) for dtype in DTYPES]
    stored = [array.astype(array.dtype.newbyteorder(byte_order), order=order) for array in arrays]
    assert_same(outputs(identity(*arrays), *save(*stored)), arrays)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_versions(version):
    array = sample("f4")
    with Path("a.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version)
    assert_same(outputs(identity(array), "a.npy"), [array])


@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
def test_archives_keep_their_order_and_mix_with_files(savez):
    arrays = [sample("f4", (extent,)) for extent in range(15)]
    savez("numbered.npz", *arrays[:12])  # arr_10 sorts before arr_2.
    savez("named.npz", z=arrays[13], a=arrays[14])
    assert_same(outputs(identity(*arrays), "numbered.npz", *save(arrays[12]), "named.npz"), arrays)


@pytest.mark.parametrize("array", [np.array(["text"]), np.array([None]), np.zeros(1, "f4,i4")], ids=str)
def test_other_types_are_refused(array):
    assert "input_0.npy" in fails("run", identity(sample("f4", (1,))), *save(array))


@pytest.mark.parametrize(("name", "writer"), [("a.npy", np.save), ("a.npz", np.savez), ("a.npz", np.savez_compressed)])
def test_truncated_files_are_refused(name, writer):
    array = sample("f4")
    writer(name, array)
    whole = Path(name).read_bytes()
    for length in (0, 3, 9, 40, len(whole) // 2, len(whole) - 1):
        Path(name).write_bytes(whole[:length])
        assert name in fails("run", identity(array), name)
