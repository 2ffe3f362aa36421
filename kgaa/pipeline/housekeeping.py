"""``kgaa cache info`` and ``kgaa cache prune``."""

from kgaa.pipeline.settings import StrPath, check_range, settings_from
from kgaa.storage import upkeep
from kgaa.types import CacheUsage


def cache_info(cache: StrPath | None = None) -> list[CacheUsage]:
    """What the cache holds, by stage and recipe."""
    return upkeep.usage(settings_from(cache=cache).cache)


def prune_cache(
    cache: StrPath | None = None,
    *,
    older_than: float | None = None,
    everything: bool = False,
    dry_run: bool = False,
) -> list[CacheUsage]:
    """Remove the results of deleted and overwritten videos and the leavings of killed runs.

    ``older_than`` (days) also removes results and converted networks made before then, and ``everything``
    empties the cache. Returns what was removed, or with ``dry_run`` what would be.
    """
    check_range("older-than", older_than, least=0)
    store = settings_from(cache=cache).cache
    return upkeep.prune(store, older_than_days=older_than, everything=everything, dry_run=dry_run)
