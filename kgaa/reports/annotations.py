"""Segmentations in the formats of labelling tools."""

import json
import mimetypes
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from kgaa.reports.exports import STEP_COLUMNS, spreadsheet, step_row
from kgaa.results import Segmentation
from kgaa.types import Step

_EAF_SCHEMA = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}


def table(named: Mapping[str, Segmentation]) -> bytes:
    rows = [(name, *step_row(step)) for name, each in named.items() for step in each.steps]
    return spreadsheet([("video", *STEP_COLUMNS), *rows])


def label_studio(named: Mapping[str, Segmentation], fps: float) -> bytes:
    """Tasks with predictions, for its template of timeline labels. Frames count from 1, ends included."""

    def regions(steps: Iterable[Step]) -> list[dict[str, object]]:
        spans = ((step, round(step.start * fps) + 1, round(step.end * fps)) for step in steps)
        return [
            {
                **{"from_name": "videoLabels", "to_name": "video", "type": "timelinelabels"},
                "value": {"ranges": [{"start": first, "end": last}], "timelinelabels": [step.action]},
                "score": step.confidence,
            }
            for step, first, last in spans
            if first <= last
        ]

    tasks = [
        {
            "data": {"video": f"/data/local-files/?d={quote(name, errors='replace')}"},
            "predictions": [
                {"model_version": "kgaa", "score": each.confidence, "result": regions(each.steps)}
            ],
        }
        for name, each in named.items()
    ]
    return json.dumps(tasks, indent=1).encode()


def elan(segmentation: Segmentation, relative: Path) -> bytes:
    """EAF 3.0, with one tier. ``relative`` is the way from the file's folder to the video."""
    date = datetime.now(UTC).isoformat(timespec="seconds")
    document = Element(
        "ANNOTATION_DOCUMENT", _EAF_SCHEMA, AUTHOR="kgaa", DATE=date, FORMAT="3.0", VERSION="3.0"
    )
    header = SubElement(document, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    links = {
        "MEDIA_URL": segmentation.video.absolute().as_uri(),
        "RELATIVE_MEDIA_URL": f"./{quote(relative.as_posix(), errors='replace')}",
    }
    SubElement(header, "MEDIA_DESCRIPTOR", links, MIME_TYPE=mimetypes.guess_type(relative)[0] or "video/*")
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(segmentation.steps))
    slots = SubElement(document, "TIME_ORDER")
    tier = SubElement(document, "TIER", LINGUISTIC_TYPE_REF="default-lt", TIER_ID="actions")
    for number, step in enumerate(segmentation.steps, start=1):
        first, last = f"ts{2 * number - 1}", f"ts{2 * number}"
        for slot, seconds in (first, step.start), (last, step.end):
            SubElement(slots, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(round(1000 * seconds)))
        names = {"ANNOTATION_ID": f"a{number}", "TIME_SLOT_REF1": first, "TIME_SLOT_REF2": last}
        aligned = SubElement(SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", names)
        SubElement(aligned, "ANNOTATION_VALUE").text = step.action
    kind = {"GRAPHIC_REFERENCES": "false", "LINGUISTIC_TYPE_ID": "default-lt", "TIME_ALIGNABLE": "true"}
    SubElement(document, "LINGUISTIC_TYPE", kind)
    indent(document)
    return tostring(document, "UTF-8", xml_declaration=True)
