"""The parts ``suggest`` and ``reports`` of speed.py."""

from own_videos import make_dataset
from workbench import Workbench, heading, row


def suggest(bench: Workbench) -> None:
    """The library's clips are copies of the real ones, each with a hash of its own."""
    model, videos, clip = bench.folder / "model", bench.folder / "videos", bench.clips[0]
    if not model.exists():
        videos = videos if videos.exists() else make_dataset(clip.parent, videos)
        bench.command("train", videos, "--out", model, "--no-knowledge", "--epochs", 2)
    heading("Library, cached", "Command", "API")
    for count in 25, 1000:
        library = bench.copies(bench.clips, count)[0].parent
        asking = "suggest", clip, "--library", library, "--model", model
        bench.command(*asking, cached=True)
        command = bench.command(*asking, cached=True)
        call = bench.call(f"kgaa.load({str(model)!r}).suggest({str(clip)!r}, {str(library)!r})", cached=True)
        row(f"{count} five-second clips", f"{command.seconds:.2f} s", f"{call.seconds:.2f} s")


def reports(bench: Workbench) -> None:
    heading("On a cached clip", "5 s of 360p", "2 minutes of 360p")
    videos = bench.clips[0], bench.video(120)
    for video in videos:
        bench.command("anticipate", video, cached=True)
    for option, name, function in (
        ("--plot", "a.png", "plot_forecast"),
        ("--report", "a.html", "write_report"),
    ):
        file, cells = str(bench.folder / name), []
        for video in videos:
            command = bench.command("anticipate", video, "--objects", "egg", option, file, cached=True)
            code = f"kgaa.{function}(kgaa.load().explain({str(video)!r}, objects='egg'), {file!r})"
            cells.append(f"{command.seconds:.1f} s, {bench.call(code, cached=True).seconds:.1f} s")
        row(f"`anticipate {option}`", *cells)
