"""JSON files: Label Studio's export of timeline labels, and ActivityNet's format."""

import json
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from kgaa.datasets.annotations.note import Note, checked_step, known_rate
from kgaa.errors import DataError, cause
from kgaa.storage.files import read_text
from kgaa.storage.folders import VIDEO_SUFFIXES


def read_json(path: Path, fps: float | None) -> list[Note]:
    try:
        content = json.loads(read_text(path))
        if isinstance(content, dict) and "database" in content:
            return list(_activitynet(content["database"], path))
        return list(_label_studio(content if isinstance(content, list) else [content], path, fps))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        why = f"{cause(error)} is missing" if isinstance(error, KeyError) else cause(error)
        raise DataError(
            f"{path}: it is not Label Studio's or ActivityNet's JSON ({why}); export it again"
        ) from error


def _activitynet(database: dict[str, Any], path: Path) -> Iterator[Note]:
    for video, entry in database.items():
        for number, annotation in enumerate(entry["annotations"], start=1):
            where, (start, end) = f"{path}:{video}:{number}", map(float, annotation["segment"])
            if start != end:  # the published file has some of no length
                yield Note(where, video, checked_step(annotation["label"], start, end, where), True)


def _label_studio(tasks: list[dict[str, Any]], path: Path, fps: float | None) -> Iterator[Note]:
    """The full export or JSON-MIN. Frames count from 1, and a range includes its end."""
    labelled: set[str] = set()
    for number, task in enumerate(tasks, start=1):
        where = f"{path}:task {task.get('id', number)}"
        video = _video(task.get("data", task), where)
        for regions in filter(None, _labellings(task)):
            if video in labelled:
                raise DataError(
                    f"{where}: {video} is labelled more than once; export one annotation for each video"
                )
            labelled.add(video)
            rate = known_rate(fps, path, "the frameRate of the project's Video tag (24 if it has none)")
            for region in regions:
                if len(labels := region.get("timelinelabels", ())) != 1:
                    raise DataError(f"{where}: a region has {len(labels)} labels; give it one")
                for span in region["ranges"]:
                    start, end = max(float(span["start"]) - 1, 0) / rate, float(span["end"]) / rate
                    yield Note(where, video, checked_step(labels[0], start, end, where), True)


def _labellings(task: dict[str, Any]) -> list[list[dict[str, Any]]]:
    """The timeline regions of each annotation that counts. Predictions and drafts do not."""
    if "data" in task:
        kept = [each for each in task.get("annotations", ()) if not each.get("was_cancelled")]
        kept = [each for each in kept if each.get("ground_truth")] or kept
        groups = [[result.get("value") for result in each["result"]] for each in kept]
    else:
        groups = [[value for values in task.values() if isinstance(values, list) for value in values]]
    return [[value for value in group if isinstance(value, dict) and "ranges" in value] for group in groups]


def _video(data: dict[str, Any], where: str) -> str:
    for link in (urlsplit(value) for value in data.values() if isinstance(value, str)):
        name = parse_qs(link.query).get("d", [unquote(link.path)])[0]  # local files are served as ?d=PATH
        if PurePosixPath(name).suffix.lower() in VIDEO_SUFFIXES:
            return re.sub(r".*\bupload/\d+/[0-9a-f]{8}-", "", name)  # an upload gets a random prefix
    raise DataError(f"{where}: it names no video; give Label Studio's or ActivityNet's JSON")
