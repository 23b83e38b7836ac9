"""The model file: Parquet, with a row for each slot and everything else as JSON in its metadata."""

import base64
import contextlib
import functools
import io
import json
import os
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import pyarrow as pa

from leanline.errors import LeanlineError, ModelError
from leanline.features.keys import seed_and_group
from leanline.features.schema import Schema
from leanline.jit import F64_2, I32, U8, U64
from leanline.learn import evidence
from leanline.learn.arrays import FIRST_SLOT
from leanline.learn.metrics import Metrics
from leanline.learn.state import State
from leanline.learn.weights import FixedWeights
from leanline.model.learner import Learner, Point
from leanline.model.plan import Plan
from leanline.model.scorer import Scorer
from leanline.read.columns import binary_array, from_numpy, to_numpy
from leanline.read.ledger import Ledger
from leanline.settings import Settings
from leanline.store import migrations, seal
from leanline.store.atomic import Drain, replacing
from leanline.vocabulary.vocabulary import Vocabulary

Stored: TypeAlias = Learner | Scorer

GROUP_BYTES = 4 << 20
NAMED = 2048
"""So many names show which columns have weights."""
STATE = "state"

_PLAN = ("chosen", "baselines", "findings", "next_search")


def save(model: Stored, path: Path) -> None:
    with replacing(path) as file:
        _write(model, file, Drain(file))


def to_bytes(model: Stored) -> bytes:
    buffer = io.BytesIO()
    _write(model, buffer, lambda size: None)
    return buffer.getvalue()


def _write(model: Stored, file: BinaryIO, progress: Callable[[int], None]) -> None:
    import pyarrow.parquet as pq

    with model.lock:
        if isinstance(model, Scorer):
            records = model.weights.values
        else:
            records = model.weights.records if model.states else np.empty((0, 1))
        kinds = {"key": pa.uint64(), "name": pa.binary(), STATE: pa.binary(8 * records.shape[1])}
        schema = pa.schema([pa.field(*field, nullable=False) for field in kinds.items()])
        sink = seal.Sealer(file, progress)
        with pq.ParquetWriter(
            pa.PythonFile(sink, "w"),
            schema,
            compression="zstd" if isinstance(model, Scorer) else "none",
            use_dictionary=False,
            write_statistics=False,
            write_batch_size=1 << 15,
            store_schema=False,
        ) as writer:
            for batch in _slot_batches(model.vocabulary, records, schema):
                sink.send(meanwhile=functools.partial(writer.write_batch, batch))
            writer.add_key_value_metadata(
                {"leanline": json.dumps(_describe(model) | {"seal": seal.UNSIGNED})}
            )
        sink.seal()


def _slot_batches(
    vocabulary: Vocabulary, records: F64_2, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    keys, name_ends, names, _ = vocabulary.entries
    slot_bytes = 8 * records.shape[1] + 12 + vocabulary.name_bytes // len(vocabulary)
    step = max(1, GROUP_BYTES // slot_bytes)
    for first in range(0, len(records), step):
        part = records[first : first + step]
        ends = name_ends[first : first + len(part) + 1]
        columns = [
            from_numpy(keys[first : first + len(part)]),
            binary_array((ends - ends[0]).astype(np.int32), names[ends[0] : ends[-1]]),
            pa.Array.from_buffers(schema.types[-1], len(part), [None, pa.py_buffer(part)]),
        ]
        yield pa.record_batch(columns, schema)


def _packed(data: Any) -> str:
    return base64.b64encode(zlib.compress(data, 1)).decode()


def _unpacked(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))


def _sample_key() -> int:
    """With other keys, a model would score every row as if all its features were unknown."""
    return seed_and_group("a name of more than sixteen bytes")[0]


def _describe(model: Stored) -> dict[str, Any]:
    plan = model.plan
    described = {
        "settings": plan.given.as_dict(),
        "schema": plan.schema.describe(),
        "plan": {name: getattr(plan, name) for name in _PLAN},
        "sample_key": _sample_key(),
    }
    if plan.is_blank:
        return described
    described |= {
        "scoring_only": isinstance(model, Scorer),
        "name_bytes": model.vocabulary.name_bytes,
        "metrics": _packed(model.metrics.packed()),
    }
    if isinstance(model, Scorer):
        return described | {"progress": {"rows": model.rows}}
    return described | {
        "progress": model.weights.progress(),
        "evicted": model.evicted,
        "sketch": _packed(model.policy.sketch),
        "sightings": int(model.policy.sightings[0]),
        "history": model.history,
        "ledger": model.ledger.describe(),
        "last_run": model.last_run,
    }


def load(path: Path) -> Stored:
    with _opened(path) as reader:
        return reader.whole()


def load_scorer(path: Path) -> Scorer:
    """Never holding the whole state. Only its first features have their names."""
    with _opened(path) as reader:
        return reader.scorer()


def has_training_state(path: Path) -> bool:
    with contextlib.suppress(ModelError), _opened(path) as reader:
        return not reader.scoring_only
    return False


def from_bytes(data: bytes) -> Stored:
    return _Reader(pa.BufferReader(data), "the serialised model").whole()


def as_learner(model: Stored) -> Learner:
    if isinstance(model, Scorer):
        raise ModelError(
            "this is a scoring export, which has no training state. Resume from the model that "
            "it came from"
        )
    return model


@contextlib.contextmanager
def _opened(path: Path) -> Iterator["_Reader"]:
    try:
        with path.open("rb") as held, pa.OSFile(str(path)) as file:
            before = os.fstat(held.fileno())
            yield _Reader(file, str(path))
            if os.fstat(held.fileno()).st_mtime_ns != before.st_mtime_ns:
                raise ModelError(f"{path} changed while it was being read")
    except OSError as error:
        raise ModelError(f"{path}: {os.strerror(error.errno) if error.errno else error}") from None


def _spans(names: pa.Array) -> tuple[I32, U8]:
    ends = np.frombuffer(names.buffers()[1], np.int32, len(names) + 1, 4 * names.offset)
    return ends, np.frombuffer(names.buffers()[2], np.uint8)


class _Reader:
    def __init__(self, file: Any, name: str) -> None:
        """From an Arrow file or buffer."""
        import pyarrow.parquet as pq

        version, self._checksum = seal.verify(file, name)
        self._parquet = pq.ParquetFile(file, pre_buffer=False, thrift_string_size_limit=2**31 - 1)
        stored = json.loads(self._parquet.metadata.metadata[b"leanline"])
        if stored.get("sample_key") != _sample_key():
            raise ModelError(f"{name} was saved by a build with other feature keys. Train it again")
        self._stored = stored = migrations.upgraded(stored, version)
        try:
            given = Settings(**stored["settings"])
            plan = Plan(given, Schema.blank(given), **stored["plan"])
            schema = Schema.blank(plan.settings).restored(stored["schema"])
        except (TypeError, LeanlineError) as error:
            raise ModelError(f"{name} needs a newer leanline: {error}") from None
        self._plan = plan.but(schema=schema, baselines=tuple(plan.baselines))

    @property
    def scoring_only(self) -> bool:
        return bool(self._stored.get("scoring_only"))

    def _metrics(self) -> Metrics:
        metrics = self._plan.new_metrics()
        metrics.unpack(_unpacked(self._stored["metrics"]))
        return metrics

    def _groups(self, *others: str) -> Iterator[tuple[U64, F64_2, list[pa.Array]]]:
        """The keys, records and other columns of some slots at a time."""
        columns = ["key", self._stored.get("state_column", STATE), *others]
        for group in range(self._parquet.num_row_groups):
            for batch in self._parquet.read_row_group(group, columns, False).to_batches():
                keys, state, *rest = (batch[name] for name in columns)
                records = to_numpy(state, np.float64).reshape(len(keys), -1)
                yield to_numpy(keys, np.uint64), records, rest

    def _read_slots(self, records: F64_2) -> Vocabulary:
        vocabulary, first = Vocabulary(len(records), self._stored["name_bytes"]), 0
        for keys, part, (names,) in self._groups("name"):
            (ends, text), reserved = _spans(names), min(max(0, FIRST_SLOT - first), len(keys))
            vocabulary.extend(keys[reserved:], ends[reserved:], text)
            records[first : first + len(keys)] = part
            first += len(keys)
        return vocabulary

    def _as_scorer(self, vocabulary: Vocabulary, values: F64_2, strengths: F64_2 | None) -> Scorer:
        weights, rows = FixedWeights(self._plan.rule, values), self._stored["progress"]["rows"]
        return Scorer(
            self._plan, vocabulary, weights, strengths, rows, self._metrics(), self._checksum
        )

    def whole(self) -> Stored:
        stored, learner, slots = self._stored, Learner(self._plan), self._parquet.metadata.num_rows
        if self._plan.is_blank:
            return learner
        if self.scoring_only:
            values = np.empty((slots, len(self._plan.baselines)))
            return self._as_scorer(self._read_slots(values), values, None)
        learner.start(self._plan)
        learner.weights.restore(stored["progress"])
        learner.weights.grow(slots)
        learner.vocabulary = self._read_slots(learner.weights.records)
        if sketch := bytearray(_unpacked(stored["sketch"])):
            learner.policy = learner.policy._replace(sketch=np.frombuffer(sketch, np.uint8))
            learner.set_budget(self._plan.given.memory_bytes)
        learner.evicted, learner.policy.sightings[0] = stored["evicted"], stored["sightings"]
        learner.metrics, learner.ledger = self._metrics(), Ledger(stored["ledger"])
        learner.last_run = stored["last_run"]
        learner.history = [Point(*point) for point in stored["history"]]
        return learner

    def scorer(self) -> Scorer:
        if self._plan.is_blank or self.scoring_only:
            return self.whole().scorer()
        state, parts, reserved = State(self._plan.rule), [], FIRST_SLOT
        state.restore(self._stored["progress"])
        named = np.empty(0, np.int64)
        for keys, records, _ in self._groups():
            first = FIRST_SLOT - reserved  # where these stand in the state
            state.grow(first + len(keys))
            state.records[first:] = records
            values = state.weights(first, averaged=True)
            kept = np.flatnonzero((values != 0).any(axis=1) | (np.arange(len(keys)) < reserved))
            strengths = evidence.of_weights(state, first + kept, values[kept])
            parts.append((keys[kept], values[kept], strengths))
            named = kept[reserved:NAMED] if len(parts) == 1 else named
            reserved = max(0, reserved - len(keys))
        keys, values, strengths = map(np.concatenate, zip(*parts, strict=True))
        vocabulary, keys = Vocabulary(len(keys)), keys[FIRST_SLOT:]
        ends, text = _spans(next(self._groups("name"))[2][0])
        names = [text[start:end] for start, end in zip(ends[named], ends[named + 1], strict=True)]
        ends = np.pad(np.cumsum([0, *map(len, names)]), (0, len(keys) - len(names)), "edge")
        vocabulary.extend(keys, ends, np.concatenate([text[:0], *names]))
        scorer = self._as_scorer(vocabulary, values, strengths)
        return scorer.strongest(self._plan.given.max_weights)
