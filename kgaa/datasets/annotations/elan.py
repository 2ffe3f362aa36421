"""ELAN's .eaf files, each of which is about one video."""

import os
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from kgaa.datasets.annotations.note import Note, checked_step
from kgaa.errors import DataError, cause
from kgaa.knowledge.names import fold
from kgaa.storage.folders import VIDEO_SUFFIXES

_STEPS = "ANNOTATION/ALIGNABLE_ANNOTATION"


def read_elan(path: Path) -> list[Note]:
    try:
        document = ElementTree.parse(path).getroot()
        slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in document.iter("TIME_SLOT")}
        (video, origin), notes = _video(document, path), []
        for annotation in _tier(document, path).iterfind(_STEPS):
            where = f"{path}:{annotation.get('ANNOTATION_ID')}"
            first, last = (slots.get(annotation.get(f"TIME_SLOT_REF{number}")) for number in (1, 2))
            if first is None or last is None:
                raise DataError(f"{where}: this annotation has no times; align it in ELAN")
            start, end = ((origin + int(milliseconds)) / 1000 for milliseconds in (first, last))
            notes.append(
                Note(
                    where, video, checked_step(annotation.findtext("ANNOTATION_VALUE", ""), start, end, where)
                )
            )
        return notes
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DataError(f"{path}: it is not an ELAN file ({cause(error)}); save it again") from error


def _video(document: ElementTree.Element, path: Path) -> tuple[str, int]:
    """The first linked video, or else the file's own name, and where in it the annotations' time starts."""
    for media in document.iter("MEDIA_DESCRIPTOR"):
        link = unquote(media.get("RELATIVE_MEDIA_URL") or media.get("MEDIA_URL", "")).removeprefix("file:")
        if Path(link).suffix.lower() in VIDEO_SUFFIXES:
            return os.path.normpath(path.parent / link), int(media.get("TIME_ORIGIN", 0))
    return str(path.with_suffix("")), 0


def _tier(document: ElementTree.Element, path: Path) -> ElementTree.Element:
    """The tier that is named for actions, or else the only top-level one with annotations."""
    used = [tier for tier in document.iter("TIER") if tier.find(_STEPS) is not None]
    named = [tier for tier in used if fold(tier.get("TIER_ID", "")).removesuffix("s") in ("action", "step")]
    tiers = named or [tier for tier in used if not tier.get("PARENT_REF")]
    if not tiers:
        raise DataError(f"{path}: no tier has annotations with times; add some or remove the file")
    if tiers[1:]:
        names = ", ".join(repr(tier.get("TIER_ID")) for tier in tiers)
        raise DataError(f"{path}: the steps could be in any of the tiers {names}; call one of them 'actions'")
    return tiers[0]
