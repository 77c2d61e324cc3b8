"""The files that are served and uploaded. They are random, so a byte out of place shows."""
from pathlib import Path
from random import Random

KIB, MIB = 1 << 10, 1 << 20

# Sizes on both sides of a read buffer, and of the largest body that the engine holds.
EDGES = [size + step for size in (16 * KIB, 64 * KIB, MIB) for step in (-1, 0, 1)]


class Files:
    """A file's name is its index in `contents`."""

    def __init__(self, random: Random) -> None:
        sizes = [0, 1, *EDGES, *(int(2 ** random.uniform(1, 19)) for _ in range(60)),
                 *(random.randrange(2 * MIB, 8 * MIB) for _ in range(3))]
        self.contents = [random.randbytes(size) for size in sizes]
        self.all = range(len(sizes))
        self.small = [name for name in self.all if sizes[name] <= 16 * KIB]
        self.large = [name for name in self.all if sizes[name] > MIB]

    def write(self, folder: Path) -> None:
        folder.mkdir()
        for name, content in enumerate(self.contents):
            (folder / str(name)).write_bytes(content)
