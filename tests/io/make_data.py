"""Writes the files in data/, so that NumPy itself is the reference for the reader and the writer."""

from pathlib import Path

import numpy as np

DATA = Path(__file__).parent / "data"
CODES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]


def main() -> None:
    counting = np.arange(24).reshape(2, 3, 4)
    for version in (1, 2, 3):
        with (DATA / f"version_{version}.npy").open("wb") as file:
            np.lib.format.write_array(file, counting.astype("<f4"), version=(version, 0))

    layouts = {
        f"{code} {order} {layout}": counting.astype(mark + code, order=layout)
        for code in CODES
        for order, mark in (("little", "<"), ("big", ">"))
        for layout in ("C", "F")
    }
    np.savez_compressed(DATA / "layouts.npz", allow_pickle=False, **layouts)
    np.savez(DATA / "stored.npz", zebra=np.float64(2.5), empty=np.zeros((3, 0), "i4"), apple=np.array([True, False]))
    np.savez(DATA / "nothing.npz")


if __name__ == "__main__":
    main()
