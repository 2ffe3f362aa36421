"""Recognising a data set's layout, and the splits to train and test on."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from kgaa.datasets import annotated, breakfast, mstcn
from kgaa.datasets.dataset import Dataset, Split, Timeline, groups_of
from kgaa.errors import DataError, OptionError, check_range
from kgaa.storage.cache import Cache

_FOLDS = 5


def open_dataset(path: Path, fps: float | None, cache: Cache) -> Dataset:
    """Read and check all of a data set's labels."""
    check_range("fps", fps, 1000)
    fps = fps and float(fps)
    if not path.exists():
        raise DataError(f"{path}: there is no such folder; check the path")
    if files := annotated.annotation_files(path):
        return annotated.read_annotated(files, path if path.is_dir() else path.parent, fps, cache)
    folds = {
        int(match[1]): folder
        for folder in sorted(path.iterdir())
        if (match := re.fullmatch(r"fold[_-]?(\d+)", folder.name)) and mstcn.label_files(folder)
    }
    if folds or mstcn.label_files(path):
        if fps is None:
            raise OptionError(
                f"{path}: its labels count frames, at a rate that it does not state; give --fps"
            )
        return _folds(path, folds, fps) if folds else mstcn.read_mstcn(path, fps)
    if segments := breakfast.segment_files(path):
        return breakfast.read_breakfast(path, segments, fps or breakfast.FPS)
    raise DataError(
        f"{path}: this is no data set; give videos with annotations.csv, "
        "the MS-TCN layout or the Breakfast download"
    )


def _folds(path: Path, folders: dict[int, Path], fps: float) -> Dataset:
    """Each fold has its own features, so they are splits that never make a whole."""
    splits = {}
    for number, folder in folders.items():
        own = list(mstcn.read_mstcn(folder, fps).splits.values())
        if len(own) != 1:
            raise DataError(
                f"{folder}: a fold has one split, and this has {len(own)}; give it as the data set"
            )
        splits[number] = own[0]
    return Dataset(path, fps, [], splits)


def with_splits(dataset: Dataset) -> Dataset:
    """A data set that names no splits gets five, the same each time."""
    if dataset.splits:
        return dataset
    groups = groups_of(dataset.timelines)
    if len(groups) < 3:
        raise DataError(f"{dataset.folder}: splitting needs three videos or more; add some")
    places = np.random.default_rng(0).permutation(len(groups)) % _FOLDS

    def side(fold: int, testing: bool) -> list[Timeline]:
        return [t for group, at in zip(groups, places, strict=True) if (at == fold) == testing for t in group]

    return replace(
        dataset, splits={k + 1: Split(side(k, False), side(k, True)) for k in range(places.max() + 1)}
    )


def split_of(dataset: Dataset, number: int | None) -> Split:
    """One split. With no number, all the videos are on both sides."""
    if number is None and dataset.timelines:
        return Split(dataset.timelines, dataset.timelines)
    splits = with_splits(dataset).splits
    if number not in splits:
        raise OptionError(
            f"{dataset.folder}: its splits are {', '.join(map(str, splits))}; give one with --split"
        )
    return splits[number]
