"""Joining batches end to end."""

from collections.abc import Iterable, Sequence

import numpy as np

from fitline.data.batch import Batch, Coded, Column


def joined(batches: Sequence[Batch], names: Iterable[str]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    columns = {name: joined_column([batch.column(name) for batch in batches]) for name in names}
    return Batch(batches[0].start, sum(batch.size for batch in batches), columns)


def joined_column(parts: Sequence[Column]) -> Column:
    if not isinstance(parts[0], Coded):
        return np.concatenate(parts)  # type: ignore[arg-type]
    places: dict[str, int] = {}
    codes = []
    for part in parts:
        assert isinstance(part, Coded)
        recode = [places.setdefault(label, len(places)) for label in part.labels]
        codes.append(np.array([*recode, -1], np.int32)[part.codes])
    return Coded(np.concatenate(codes), list(places))
