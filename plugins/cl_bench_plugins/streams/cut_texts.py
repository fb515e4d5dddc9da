"""Telling how many texts are longer than their encoder reads, or than `max_tokens`."""

import hashlib

from cl_bench_plugins.encoders.cache import Cache
from cl_bench_plugins.encoders.models import SentenceEncoder
from cl_bench_plugins.streams.datasets import Dataset


def cut_short(cache: Cache | None, data: Dataset) -> list[str]:
    """A warning, if any are. The count is kept beside the features, so that only one run loads the model for it."""
    if not (cache and isinstance(encoder := cache.encoder, SentenceEncoder)):
        return []
    parts = data.train, data.test
    digest = hashlib.sha256(b"".join(sorted(digest for part in parts for digest in part.digests))).hexdigest()[:32]
    found = cache.get(f"cut-{digest}", lambda: encoder.count_cut([text for part in parts for text in part.images]))
    return cut_warning(int(found["count"]), data, f"the encoder reads only the first {int(found['limit']):,} tokens")


def cut_warning(count: int, data: Dataset, cause: str) -> list[str]:
    share = f"{count:,} of {len(data.train) + len(data.test):,} texts {'was' if count == 1 else 'were'}"
    return [f"{share} cut short: {cause}."] if count else []
