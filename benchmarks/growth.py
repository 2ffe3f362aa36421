"""How time and memory grow with the input. These parts of speed.py have no stock stack beside them."""

import random
import tempfile
from pathlib import Path

from workbench import Workbench, heading, row


def scale(bench: Workbench) -> None:
    bench.command("extract-features", bench.clips[0])
    heading("`extract-features` on", "Time", "Peak memory", "Again, cached", "`cache info`", "`cache prune`")
    for name, path in {
        "6 minutes of 360p": bench.video(360),
        "60 minutes of 360p": bench.video(3600),
        "200 one-second files": bench.copies([bench.video(1)], 200)[0].parent,
        "2,000 one-second files": bench.copies([bench.video(1)], 2000)[0].parent,
    }.items():
        run = bench.command("extract-features", path)
        later = [("extract-features", path), ("cache", "info"), ("cache", "prune")]
        seconds = [f"{bench.command(*arguments, cached=True).seconds:.2f} s" for arguments in later]
        row(name, f"{run.seconds:.1f} s", f"{run.megabytes:.0f} MB", *seconds)


def timelines(folder: Path, videos: int, objects: int) -> Path:
    """A spreadsheet of made-up videos, in which three things are done to each of three objects."""
    rng, lines = random.Random(0), ["video,start,end,action"]
    things = [f"part{chr(97 + number // 26)}{chr(97 + number % 26)}" for number in range(objects)]
    for video in range(videos):
        first, start = rng.randrange(objects - 3), 0.0
        for thing in rng.sample(things[first : first + 4], 3):
            for verb in ("take", "clean", "mount"):
                end = start + rng.uniform(2, 20)
                lines.append(f"v{video},{start:.2f},{end:.2f},{verb}_{thing}")
                start = end
    folder.mkdir()
    (folder / "annotations.csv").write_text("\n".join(lines))
    return folder


def commands(bench: Workbench) -> None:
    """The commands and calls that the other parts leave out."""
    columns = []
    with tempfile.TemporaryDirectory() as scratch:
        for videos, objects, video in (20, 5, bench.clips[0]), (1000, 40, bench.video(60, 1080)):
            data = timelines(Path(scratch, str(videos)), videos, objects)
            graph, model, saved = data / "graph.yaml", data / "model", data / "saved"
            plot = str(data / "plot.png")
            pairs: dict[str, tuple[list[object], str]] = {
                "graph draft": ([data, "--out", graph], f"draft_graph({str(data)!r})"),
                "graph check": ([graph], f"check_graph({str(graph)!r})"),
                "graph show": (
                    [graph, "--out", plot],
                    f"plot_graph(kgaa.load_graph({str(graph)!r}), {plot!r})",
                ),
                "train": (
                    [data, "--out", model, "--split", 1, "--epochs", 1],
                    f"train({str(data)!r}, {str(model)!r}, split=1, epochs=1, force=True)",
                ),
                "evaluate --model": (
                    [model, data, "--save-predictions", saved],
                    f"evaluate({str(data)!r}, model={str(model)!r})",
                ),
                "evaluate --plot": (
                    [plot, data, "--model", model],
                    f"plot_evaluation(kgaa.evaluate({str(data)!r}, model={str(model)!r}), {plot!r})",
                ),
                "evaluate --predictions": (
                    [saved, data, "--split", 1],
                    f"evaluate({str(data)!r}, predictions={str(saved)!r}, split=1)",
                ),
            }
            column = {
                f"`{name}`": f"{bench.command(*name.split(), *arguments, cached=True).seconds:.2f} s, "
                f"{bench.call(f'kgaa.{code}', cached=True).seconds:.2f} s"
                for name, (arguments, code) in pairs.items()
            }
            frames = bench.call(f"sum(1 for _ in kgaa.read_frames({str(video)!r}))", cached=True)
            columns.append(
                column | {"`read_frames`, 5 s of 360p and 1 minute of 1080p": f"{frames.seconds:.2f} s"}
            )
    heading("Command, API", "20 timelines, 15 actions", "1,000 timelines, 120 actions")
    for name in columns[0]:
        row(name, *(column[name] for column in columns))
