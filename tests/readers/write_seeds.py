"""Writes the files that a reader's fuzzer starts from: write_seeds.py READER FOLDER."""

import hashlib
import io
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from command import COMMAND, ROOT, succeeds

MAX_BYTES = 8192  # As `make fuzz` allows an input.


def files(pattern):
    return [path for folder in ("tests", "examples") for path in sorted((ROOT / folder).rglob(pattern))]


def cases(pattern):
    return [case for path in files(pattern) for case in re.split(rb"// -----\n", path.read_bytes())]


def written(write, *args, **options):
    file = io.BytesIO()
    write(file, *args, **options)
    return file.getvalue()


def text():
    import programs

    yield from cases("*.mlir")
    yield from (program.encode() for program in programs.texts())


def bytecode():
    import programs

    for number, program in enumerate(text()):
        yield from programs.artifacts(program.decode(), number)


def export():
    import programs

    return programs.exports()


def kernel():
    return cases("*.kir")


def npy():
    yield from (path.read_bytes() for path in files("*.np[yz]"))
    for code in "?", "i1", ">u2", "<f2", ">f4", "i8", ">c8", "c16", "V1", "V2", "U2", [("a", "i4")]:
        for shape, order in ((), "C"), ((0, 3), "F"), ((2, 3, 2), "C"), ((3, 1, 40), "F"):
            array = np.zeros(shape, code, order)
            yield written(np.save, array)
            yield written(np.savez if order == "C" else np.savez_compressed, array, second=array.T)


def safetensors():
    from safetensors.numpy import save

    for code in "?bhiqBHIQefdF":
        tensors = {"a": np.ones((2, 3), code), "scalar \xe9": np.array(1, code), "empty": np.ones((0, 2), code)}
        yield save({"a": tensors["a"]})
        yield save(tensors, metadata={"format": "pt"})


def compiled():
    import jax

    yield from (path.read_bytes() for path in files("*.hotstart"))
    with tempfile.TemporaryDirectory() as folder:
        program, inputs, output = (Path(folder, name) for name in ("program", "inputs.npz", "output"))
        np.savez(inputs, np.ones((2, 4), np.float32))
        rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 4"), np.float32)
        polymorphic = jax.export.export(jax.jit(jax.lax.neg))(rows)
        for contents in polymorphic.serialize(), polymorphic.mlir_module_serialized, polymorphic.mlir_module().encode():
            program.write_bytes(contents)
            succeeds("compile", program, inputs, "--output", output, "--isa", "baseline")
            yield output.read_bytes()
        for path in files("checked.mlir") + files("countdown.kir"):
            succeeds("compile", path, "--output", output)
            yield output.read_bytes()


def vortex():
    from vortex.io import VortexWriteOptions

    from vortex_tables import SYNTHETIC, synthetic

    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([COMMAND.with_name("vortex_seeds"), folder], check=True)
        yield from (path.read_bytes() for path in Path(folder).iterdir())
        path = Path(folder, "seed.vortex")
        for kind in SYNTHETIC:
            table = synthetic(kind).slice(0, 1200)
            for name in table.column_names:
                for options in VortexWriteOptions.default(), VortexWriteOptions.compact():
                    options.write(table.select([name]), str(path))
                    yield path.read_bytes()


READERS = {write.__name__: write for write in (text, bytecode, export, kernel, npy, safetensors, compiled, vortex)}

if __name__ == "__main__":
    reader, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    for seed in READERS[reader]():
        if len(seed) <= MAX_BYTES:
            (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
