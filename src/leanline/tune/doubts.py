"""What in the opening rows may not be read as it was meant."""

import collections

from leanline.errors import listed, quoted
from leanline.features.encoder import sampled_cells
from leanline.features.labels import canonical
from leanline.features.schema import SAMPLE_ROWS, Schema
from leanline.features.table.inference import unknown_columns
from leanline.features.table.roles import Profile, is_named_as_date
from leanline.tune.opening import Opening


def doubts(blank: Schema, schema: Schema, opening: Opening) -> list[str]:
    return _merged_classes(schema, opening) + _day_counts(blank, schema, opening)


def _merged_classes(schema: Schema, opening: Opening) -> list[str]:
    spellings = collections.defaultdict(list)
    if schema.target and not schema.target.is_numeric:
        for label in filter(None, opening.label_counts(SAMPLE_ROWS)):
            spellings[canonical(label)].append(label)
    return [
        f"took the labels {listed(labels)} as one class"
        for name, labels in spellings.items()
        if len(labels) > 1 and name.upper() != name
    ]


def _day_counts(blank: Schema, schema: Schema, opening: Opening) -> list[str]:
    names = [
        name
        for name, role in schema.roles.items()
        if role == "number"
        and is_named_as_date(name)
        and not blank.columns.given_roles.value_for(name)
    ]
    cells = sampled_cells(blank, opening.spaced(SAMPLE_ROWS)) if names else []
    samples = unknown_columns(blank.columns, cells)
    return [
        f"column {name!r} is learned as a number, but {found[0]:.0%} of it, such as "
        f"{quoted(found[1])}, looks like a spreadsheet's count of days. Save it as dates"
        for name in names
        if name in samples and (found := Profile(name, samples[name], True).day_counts())
    ]
