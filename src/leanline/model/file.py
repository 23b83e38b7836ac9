"""The model file: Parquet, with a row for each slot and everything else as JSON in its metadata."""

import base64
import dataclasses
import io
import json
import os
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from leanline.errors import ModelError
from leanline.features.keys import seed_and_group
from leanline.learn import averaging
from leanline.learn.loop import FIRST_SLOT
from leanline.learn.methods import frozen
from leanline.learn.metrics import Metrics
from leanline.learn.team import Team
from leanline.model import seal
from leanline.model.atomic import Drain, replacing
from leanline.model.core import Core, Point
from leanline.model.learner import Learner
from leanline.read.columns import binary_array, from_numpy, to_numpy
from leanline.read.ledger import Ledger
from leanline.settings import PER_RUN, Settings
from leanline.vocabulary.vocabulary import Vocabulary

GROUP_BYTES = 4 << 20
_STANDINGS = ("clocks", "scores", "handicaps", "rows", "label_range")


def save(core: Core, path: Path) -> None:
    with replacing(path) as file:
        write(core, file, Drain(file))


def to_bytes(core: Core) -> bytes:
    buffer = io.BytesIO()
    write(core, buffer)
    return buffer.getvalue()


def from_bytes(data: bytes) -> Core:
    return read(pa.BufferReader(data), "the serialised model")


def write(core: Core, file: BinaryIO, progress: Callable[[int], None] = lambda size: None) -> None:
    import pyarrow.parquet as pq

    with core.lock, ThreadPoolExecutor(1) as pool:
        learner = core.learner if core.is_started else None
        fields = [("key", pa.uint64()), ("name", pa.binary())]
        if learner:
            record = pa.binary(8 * learner.team.stride)
            fields += [(f"state_{k}", record) for k in range(len(learner.team))]
        schema = pa.schema([pa.field(*field, nullable=False) for field in fields])
        small = learner is not None and (learner.is_frozen or learner.racing)
        sink = seal.Sealer(file, pool, progress)
        with pq.ParquetWriter(
            pa.PythonFile(sink, "w"),
            schema,
            compression="zstd" if small else "none",
            use_dictionary=False,
            write_statistics=False,
            write_batch_size=1 << 15,
            store_schema=False,
        ) as writer:
            for batch in _slot_batches(learner, schema) if learner else ():
                writer.write_batch(batch)
                sink.send()
            writer.add_key_value_metadata(
                {"leanline": json.dumps(_describe(core) | {"seal": seal.UNSIGNED})}
            )
        sink.seal()


def _slot_batches(learner: Learner, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    slots, (keys, name_ends, names, _) = len(learner.vocabulary), learner.vocabulary.entries
    states = learner.team.state(slots)
    step = max(
        1, GROUP_BYTES // (learner.team.slot_bytes + 12 + learner.vocabulary.name_bytes // slots)
    )
    for first in range(0, slots, step):
        ends = name_ends[first : min(first + step, slots) + 1]
        size = len(ends) - 1
        columns = [
            from_numpy(keys[first : first + size]),
            binary_array((ends - ends[0]).astype(np.int32), names[ends[0] : ends[-1]]),
        ]
        for state in states[:, first : first + size]:
            columns.append(
                pa.Array.from_buffers(schema.types[-1], size, [None, pa.py_buffer(state)])
            )
        yield pa.record_batch(columns, schema)


def _packed(data: Any) -> str:
    return base64.b64encode(zlib.compress(data, 1)).decode()


def _unpacked(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))


def _sample_key() -> int:
    """With other keys, a model would score every row as if all its features were unknown."""
    return seed_and_group("a name of more than sixteen bytes")[0]


def _describe(core: Core) -> dict[str, Any]:
    with core.schema.lock:
        schema = core.schema.describe()
    described = {"settings": core.settings.as_dict(), "schema": schema, "sample_key": _sample_key()}
    if not core.is_started:
        return described
    learner, team = core.learner, core.learner.team
    return described | {
        "scoring_only": learner.is_frozen,
        "fields": team.method.fields,
        "candidates": team.candidates,
        "baseline": team.board.baseline,
        **{name: getattr(team.board, name).tolist() for name in _STANDINGS},
        "name_bytes": learner.vocabulary.name_bytes,
        "evicted": learner.evicted,
        "sketch": _packed(learner.policy.sketch),
        "sightings": int(learner.policy.sightings[0]),
        "metrics": _packed(core.metrics.packed()),
        "history": core.history,
        "ledger": core.ledger.describe(),
    }


def load(path: Path, for_scoring: bool = False) -> Core:
    """The settings that belong to one run, such as `passes`, start again from their defaults.
    `for_scoring` gives a scoring model without names, and never holds the whole state."""
    try:
        with path.open("rb") as held, pa.OSFile(str(path)) as file:
            before = os.fstat(held.fileno())
            core = read(file, str(path), for_scoring)
            if os.fstat(held.fileno()).st_mtime_ns != before.st_mtime_ns:
                raise ModelError(f"{path} changed while it was being read")
    except OSError as error:
        raise ModelError(f"{path}: {os.strerror(error.errno) if error.errno else error}") from None
    core.settings = dataclasses.replace(core.settings, **{n: getattr(Settings, n) for n in PER_RUN})
    core.is_trimmed = True
    return core.exported(ranked=False) if for_scoring else core


def read(file: Any, name: str, for_scoring: bool = False) -> Core:
    """From an Arrow file or buffer."""
    import pyarrow.parquet as pq

    seal.verify(file, name)
    parquet = pq.ParquetFile(file, pre_buffer=False, thrift_string_size_limit=2**31 - 1)
    stored = json.loads(parquet.metadata.metadata[b"leanline"])
    if stored.get("sample_key") != _sample_key():
        raise ModelError(f"{name} was saved by a build with other feature keys. Train it again")
    core = Core(Settings(**stored["settings"]))
    core.schema.restore(stored["schema"])
    if "candidates" not in stored:
        return core

    method = frozen.METHOD if stored["scoring_only"] else core.method
    method = averaging.with_mean(method) if averaging.FIELD in stored["fields"] else method
    team = core.new_team(method, stored["candidates"], stored["handicaps"], stored["baseline"])
    for standing in _STANDINGS:
        getattr(team.board, standing)[:] = stored[standing]
    if for_scoring:
        vocabulary = _read_weighted_slots(parquet, team)
    else:
        vocabulary = _read_slots(parquet, team, stored["name_bytes"])

    learner, metrics = core.new_learner([team], vocabulary), Metrics(core.loss)
    sketch = np.frombuffer(bytearray(_unpacked(stored["sketch"])), np.uint8)
    learner.policy = learner.policy._replace(sketch=sketch)
    learner.limit(core.settings.memory_bytes, core.settings.min_count)
    learner.evicted, learner.policy.sightings[0] = stored["evicted"], stored["sightings"]
    metrics.unpack(_unpacked(stored["metrics"]))
    core.install(learner, metrics)
    core.history = [Point(*point) for point in stored["history"]]
    core.ledger = Ledger(stored["ledger"])
    return core


def _groups(parquet: Any, columns: list[str] | None = None) -> Iterator[list[pa.Array]]:
    for group in range(parquet.num_row_groups):
        for batch in parquet.read_row_group(group, columns, use_threads=False).to_batches():
            yield batch.columns


def _read_slots(parquet: Any, team: Team, name_bytes: int) -> Vocabulary:
    slots, first = parquet.metadata.num_rows, 0
    team.reserve(0, slots, slots)
    vocabulary = Vocabulary(slots, name_bytes)
    for keys, names, *states in _groups(parquet):
        ends = np.frombuffer(names.buffers()[1], np.int32, len(names) + 1, 4 * names.offset)
        reserved = min(max(0, FIRST_SLOT - first), len(keys))
        text = np.frombuffer(names.buffers()[2], np.uint8)
        vocabulary.extend(to_numpy(keys, np.uint64)[reserved:], ends[reserved:], text)
        for target, state in zip(team.state(slots), states, strict=True):
            target[first : first + len(keys)] = to_numpy(state, np.float64).reshape(len(keys), -1)
        first += len(keys)
    return vocabulary


def _read_weighted_slots(parquet: Any, team: Team) -> Vocabulary:
    """Only the leader's state, for the slots that have a weight, and no names."""
    columns, first = ["key", f"state_{team.leader}"], 0
    team.keep_candidates([team.leader], 0)
    kept_keys, kept_states = [], []
    for keys, state in _groups(parquet, columns):
        records, end = to_numpy(state, np.float64).reshape(len(keys), -1), FIRST_SLOT + len(keys)
        team.reserve(0, end, end)
        team.state(end)[0, FIRST_SLOT:] = records
        kept = (team.weights(end, first=FIRST_SLOT) != 0).any(axis=1)
        kept[: max(0, FIRST_SLOT - first)] = True
        chosen = np.flatnonzero(kept)
        kept_keys.append(to_numpy(keys, np.uint64)[chosen])
        kept_states.append(records.take(chosen, axis=0))
        first += len(keys)
    keys = np.concatenate(kept_keys)[FIRST_SLOT:]
    vocabulary = Vocabulary(len(keys))
    vocabulary.extend(keys, np.zeros(len(keys) + 1, np.int64), np.empty(0, np.uint8))
    team.reserve(0, len(vocabulary), len(vocabulary))
    np.concatenate(kept_states, out=team.state(len(vocabulary))[0])
    return vocabulary
