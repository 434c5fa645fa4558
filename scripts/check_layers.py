"""Checks that each folder of src/ includes only the folders that CMakeLists.txt lists above it.

The public headers include nothing from src/, and the command reaches the compiler only through the API.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LAYER = re.compile(r"^hotstart_layer\((\w+)", re.MULTILINE)
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
COMMAND_MAY_INCLUDE = {"base", "api", "cli"}


def forbidden_includes(folder: Path, forbidden: set[str]) -> Iterator[str]:
    """Yields a message for each include under `folder` that names a forbidden folder, or climbs out with `..`."""
    for path in sorted([*folder.rglob("*.h"), *folder.rglob("*.cc")]):
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
            if match := INCLUDE.match(line):
                parts = match[1].split("/")
                if ".." in parts or (len(parts) > 1 and parts[0] in forbidden):
                    yield f"{path.relative_to(ROOT)}:{number}: {folder.relative_to(ROOT)} may not include {match[1]}"


def violations() -> Iterator[str]:
    layers = LAYER.findall((ROOT / "CMakeLists.txt").read_text(encoding="utf-8"))
    for folder in sorted((ROOT / "src").iterdir()):
        if folder.is_dir() and folder.name not in layers:
            yield f"src/{folder.name}: CMakeLists.txt has no hotstart_layer for this folder"
    yield from forbidden_includes(ROOT / "include" / "hotstart", set(layers))
    for position, layer in enumerate(layers):
        allowed = COMMAND_MAY_INCLUDE if layer == "cli" else set(layers[: position + 1])
        yield from forbidden_includes(ROOT / "src" / layer, set(layers) - allowed)


if __name__ == "__main__":
    sys.exit("\n".join(violations()) or None)
