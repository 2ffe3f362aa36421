"""Small data sets in which the step after the second depends on the first."""

import numpy as np

FPS = 2
TASKS = {
    "shelf": {"unpack_shelf": 10, "measure": 10, "drill_wall": 20, "screw_shelf_to_wall": 10},
    "lamp": {"unplug_lamp": 10, "measure": 10, "swap_bulb": 10, "test_lamp": 10},
}
LABELS = sorted({action for steps in TASKS.values() for action in steps})


def frames_of(task, fps=FPS):
    return [action for action, seconds in TASKS[task].items() for _ in range(fps * seconds)]


def mstcn(folder, width=0, people=6):
    """Split 1 tests on the first person and split 2 on the second. With ``width`` there are features."""
    for name in ("groundTruth", "splits", *["features"] * bool(width)):
        (folder / name).mkdir(parents=True)
    rng = np.random.default_rng(width)
    looks = dict(zip(LABELS, rng.normal(size=(len(LABELS), width)), strict=True))
    names = [f"P{person}_{task}" for person in range(people) for task in TASKS]
    for name in names:
        frames = frames_of(name[3:])
        (folder / "groundTruth" / f"{name}.txt").write_text("\n".join(frames) + "\n")
        if width:
            rows = np.array([looks[action] for action in frames])
            np.save(
                folder / "features" / f"{name}.npy", (rows + rng.normal(0, 0.5, rows.shape)).T.astype("f4")
            )
    for split in (1, 2):
        for part in ("train", "test"):
            listed = [f"{name}.txt" for name in names if name.startswith(f"P{split - 1}") == (part == "test")]
            (folder / "splits" / f"{part}.split{split}.bundle").write_text("\n".join(listed))
    return folder
