"""Does to each file of a checkpoint what disks and copies do."""

import random
from contextlib import contextmanager


def each_damage(path, flips, seed=0):
    """Yields (file, context): within the context, that file is damaged."""
    rng = random.Random(seed)
    files = [path] if path.is_file() else sorted(f for f in path.rglob("*") if f.is_file())
    for file in files:
        data = file.read_bytes()
        end = len(data.rstrip() if file.suffix == ".json" else data)  # A last newline says nothing.
        versions = [None, b"", data[: end - 1], data[: rng.randrange(end)]]
        for place in [len(data) - 1, *(rng.randrange(len(data)) for _ in range(flips))]:
            flipped = bytearray(data)
            flipped[place] ^= 1 << rng.randrange(8)
            versions.append(bytes(flipped))
        start = rng.randrange(len(data))
        zeroed = data[:start] + bytes(len(data[start : start + 512])) + data[start + 512 :]
        for version in [*versions, *([zeroed] if zeroed != data else [])]:
            yield file, _replaced(file, version, data)


@contextmanager
def _replaced(file, damaged, original):
    file.unlink()
    if damaged is not None:
        file.write_bytes(damaged)
    try:
        yield
    finally:
        file.unlink(missing_ok=True)
        file.write_bytes(original)
