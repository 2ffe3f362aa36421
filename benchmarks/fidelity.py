"""The parts of speed.py that check what the speed costs: objects kept, and agreement with fp32."""

from functools import partial

from workbench import DETR, Workbench, frames_of, heading, row


def recall(bench: Workbench) -> None:
    """Of the objects that the stock DETR confirms at one frame a second, how many the default confirms."""
    import numpy as np

    import kgaa

    graph = kgaa.load_graph()
    objects = {graph.index(node.name): node.name for node in graph.of_kind("object")}
    frames, counts = frames_of(bench.stock("objects", DETR, *bench.clips)), np.zeros(3, int)
    for clip in bench.clips:
        ours, own = kgaa.detect_objects(clip), [each for each in frames if each["video"] == str(clip)]
        found = [(each["second"], graph.find(label)) for each in own for label in each["names"]]
        times = np.array([second for second, at in found if at in objects])
        labels = np.array([objects[at] for _, at in found if at in objects])
        columns = times, labels, np.ones(len(times)), np.zeros((len(times), 4))
        theirs = set(kgaa.Detections(*columns, np.arange(len(own)), ours.recipe).confirmed)
        counts += len(theirs), len(theirs & set(ours.confirmed)), len(set(ours.confirmed) - theirs)
    heading("Videos", "Objects that stock confirms", "Kept", "Added")
    row(
        f"{len(bench.clips)} clips",
        counts[0],
        f"{counts[1]} ({100 * counts[1] / counts[0]:.0f} %)",
        counts[2],
    )


def agreement(bench: Workbench, rgb: str | None) -> None:
    """The default precision against fp32, with real weights."""
    import numpy as np

    import kgaa

    bench.forget()
    heading("Backbone", "Rows", "Median cosine", "Lowest")
    for backbone, weights in {"i3d-r50-imagenet": None, **({"i3d-inception": rgb} if rgb else {})}.items():
        extract = partial(kgaa.extract_features, rate=0.6, backbone=backbone, weights=weights)
        fast, exact = (
            np.concatenate([extract(clip, precision=precision).values for clip in bench.clips])
            for precision in ("auto", "fp32")
        )
        cosines = (fast * exact).sum(1) / np.linalg.norm(fast, axis=1) / np.linalg.norm(exact, axis=1)
        row(backbone, len(cosines), f"{np.median(cosines):.4f}", f"{cosines.min():.4f}")
