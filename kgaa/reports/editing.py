"""The clip and its suggestions as a timeline for an editing program, through OpenTimelineIO."""

import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import opentimelineio as otio
from opentimelineio.opentime import RationalTime, TimeRange

from kgaa.errors import OptionError, VideoError
from kgaa.reports.files import TIMELINES, File, save, suffix_of
from kgaa.results import Cut, Ranking, Suggestion

_TIMECODE_RATES = {24, 25, 30, 48, 50, 60, *(Fraction(1000 * base, 1001) for base in (24, 30, 60))}


def export_timeline(ranking: Ranking, file: File) -> None:
    """Write OpenTimelineIO (``.otio``), a CMX 3600 EDL (``.edl``) or Final Cut Pro 7 XML (``.xml``)."""
    suffix, cuts = suffix_of(file, TIMELINES), [ranking.clip, *ranking.suggestions]
    if suffix != ".otio" and (odd := next((cut for cut in cuts if cut.rate not in _TIMECODE_RATES), None)):
        raise OptionError(f"{odd.clip}: {suffix} has no timecode for {float(odd.rate):.5g} fps; export .otio")
    if suffix == ".edl":
        save(file, _edl(cuts))
    else:
        save(
            file,
            otio.adapters.write_to_string(_timeline(cuts), "fcp_xml" if suffix == ".xml" else "otio_json"),
        )


def _edl(cuts: Sequence[Cut]) -> str:
    """An EDL has one rate and one way of counting."""
    first, dropping = cuts[0], any(map(_drops, cuts))
    for cut in cuts:
        if cut.rate != first.rate:
            rates = f"{float(cut.rate):.5g} fps, and the clip at {float(first.rate):.5g}"
            raise OptionError(f"{cut.clip}: it runs at {rates}; an EDL has one rate, so export .xml or .otio")
        if dropping and cut.timecode and not _drops(cut):
            raise OptionError(
                f"{cut.clip}: its timecode is not drop-frame, as others are; export .xml or .otio"
            )
    # The adapter writes 29.97 as drop-frame. Without dropping, the labels are those of 30.
    rate = float(first.rate if dropping else round(first.rate))
    title, _, events = otio.adapters.write_to_string(_timeline(cuts, rate), "cmx_3600", rate=rate).partition(
        "\n"
    )
    return f"{title}\nFCM: {'DROP FRAME' if dropping else 'NON-DROP FRAME'}\n{events}"


def _timeline(cuts: Sequence[Cut], rate: float | None = None) -> Any:
    timeline = otio.schema.Timeline(
        _line(cuts[0].clip.stem), global_start_time=RationalTime(0, rate or float(cuts[0].rate))
    )
    timeline.tracks.append(otio.schema.Track("kgaa", [_clip(cut, rate or float(cut.rate)) for cut in cuts]))
    return timeline


def _clip(cut: Cut, rate: float) -> Any:
    def frames(first: int, last: int) -> Any:
        return TimeRange(RationalTime(_origin(cut) + first, rate), RationalTime(last - first, rate))

    counting = {"fcp_xml": {"timecode": {"displayformat": "DF" if _drops(cut) else "NDF"}}}
    media = otio.schema.ExternalReference(cut.clip.absolute().as_uri(), frames(0, cut.frames), counting)
    clip = otio.schema.Clip(_line(cut.clip.name), media, frames(cut.first, cut.last))
    clip.metadata["cmx_3600"] = {"reel": "AX"}  # files go by name, and eight letters of one may be another's
    if isinstance(cut, Suggestion):
        clip.metadata["kgaa"] = {"action": cut.action, "score": cut.score}
        marked = frames(cut.first, cut.first)
        clip.markers.append(otio.schema.Marker(f"{_line(cut.action)} {cut.score:.2f}", marked))
    return clip


def _drops(cut: Cut) -> bool:
    return (
        cut.rate.denominator == 1001
        and round(cut.rate) % 30 == 0
        and not re.fullmatch(r"[\d:]*", cut.timecode or "")
    )


def _origin(cut: Cut) -> int:
    """The number of the video's first frame, by its timecode."""
    if cut.timecode is None:
        return 0
    if not (match := re.fullmatch(r"(\d+)[:;.](\d+)[:;.](\d+)[:;.,](\d+)", cut.timecode.strip())):
        raise VideoError(
            f"{cut.clip}: its timecode {cut.timecode!r} is not HH:MM:SS:FF; correct or remove it"
        )
    # OpenTimelineIO reads timecode only at the standard rates, and cameras also write it at others.
    hours, minutes, seconds, frames = map(int, match.groups())
    base, minutes = round(cut.rate), 60 * hours + minutes
    return (60 * minutes + seconds) * base + frames - _drops(cut) * base // 15 * (minutes - minutes // 10)


def _line(text: str) -> str:
    """A line break in a name would start a new line of an EDL, and XML has no control characters."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
