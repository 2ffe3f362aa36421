"""Generated takes as feature files, two rows a second: each step has a look, and wanders around it."""

import numpy as np

FPS, WIDTH = 2, 64
STEPS = ("wet", "soap", "rub", "rinse", "dry")

_looks = np.random.default_rng(0).normal(size=(len(STEPS) + 3, WIDTH))
SINK, ELSEWHERE = 2 * _looks[-1], 2 * _looks[-2]


def rows_of(script, seed=0):
    """``script`` has ``(name, seconds)``. Besides the steps there are ``empty``, ``black`` and ``coffee``."""
    rng = np.random.default_rng(seed)
    person, parts = 0.3 * rng.normal(size=WIDTH), []
    for name, seconds in script:
        noise = rng.normal(size=(round(seconds * FPS), WIDTH))
        if name in STEPS:
            parts.append(SINK + person + _looks[STEPS.index(name)] + 0.6 * noise)
        else:
            others = {"empty": SINK + 0.05 * noise, "black": _looks[-3] + 0 * noise}
            parts.append(others.get(name, ELSEWHERE + 0.6 * noise))
    return np.concatenate(parts).astype(np.float32)


def script_of(words, seconds=6):
    return [(word, seconds) for word in words.split()]


def dataset(folder, scripts, rows=rows_of):
    for name in ("groundTruth", "features"):
        (folder / name).mkdir(parents=True)
    for number, script in enumerate(scripts):
        frames = [name for name, seconds in script for _ in range(round(seconds * FPS))]
        (folder / "groundTruth" / f"take{number}.txt").write_text("\n".join(frames))
        np.save(folder / "features" / f"take{number}.npy", rows(script, 100 + number).T)
    return folder


def usual(count, first=0):
    lengths = np.random.default_rng(first).integers(5, 8, (count, len(STEPS))).tolist()
    return [list(zip(STEPS, own, strict=True)) for own in lengths]


def moving(script, seed):
    """A spot on a ring of twelve cells. Each step takes it everywhere, so one row cannot tell them."""
    rng, speeds = np.random.default_rng(seed), {"clockwise": 0.7, "anticlockwise": -0.7, "spin": 2.2}
    moves = [speeds[name] for name, seconds in script for _ in range(round(seconds * FPS))]
    angles = rng.uniform(0, 7) + np.cumsum(moves + rng.normal(0, 0.1, len(moves)))
    cells = np.exp(2 * np.cos(angles[:, None] - np.arange(12) * np.pi / 6) - 2)
    return (cells + rng.normal(0, 0.03, cells.shape)).astype(np.float32)
