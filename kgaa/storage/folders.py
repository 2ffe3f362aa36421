"""Finding the videos in the folders that the user names, and naming their exports."""

import os
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

VIDEO_SUFFIXES = frozenset(
    f".{suffix}"
    for group in (
        ("mp4", "m4v", "mov", "qt", "3gp", "3g2", "mkv", "webm", "avi", "divx", "wmv", "asf", "flv", "f4v"),
        ("ts", "mts", "m2ts", "m2t", "mpg", "mpeg", "m2v", "vob", "mod", "mxf", "dv", "ogv", "gif", "y4m"),
        ("h264", "264", "h265", "265", "hevc", "mjpeg", "mjpg", "ivf"),
    )
    for suffix in group
)


def videos_in(folder: Path, suffixes: Collection[str] = VIDEO_SUFFIXES) -> list[Path]:
    """The videos at any depth, in order of their paths. Hidden files and folders are passed over."""
    found, visited = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        visited.add(os.path.realpath(parent))
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and os.path.realpath(Path(parent, name)) not in visited
        )
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found += [path for path in paths if path.suffix.lower() in suffixes]
    return sorted(found)


def export_names(videos: Iterable[Path], roots: Iterable[Path], suffix: str = ".npy") -> dict[Path, Path]:
    """A file with this ``suffix`` for each video, in the subfolder that it has below the ``roots``.

    Videos that differ only in their suffix keep it, so that no export overwrites another.
    """
    root = os.path.commonpath([os.path.abspath(path) for path in roots])  # noqa: PTH100 (links stay links)
    relative = {video: Path(os.path.relpath(video, root)) for video in videos}
    uses = Counter(str(path.with_suffix("")).casefold() for path in relative.values())
    uses.update(str(path).casefold() for path in relative.values() if path.suffix)
    return {
        video: path.with_name(
            f"{path.stem if uses[str(path.with_suffix('')).casefold()] == 1 else path.name}{suffix}"
        )
        for video, path in relative.items()
    }
