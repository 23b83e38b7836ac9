"""The model file: Parquet, with a row for each slot and everything else as JSON in its metadata.

The JSON ends in a seal with the format's version and a CRC-32 of the whole file, taken
with the seal's own digits as zeros. It is checked before any of the file is parsed.
"""

import base64
import collections
import dataclasses
import io
import json
import os
import re
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from leanline.errors import ModelError
from leanline.learn import averaging
from leanline.learn.loop import FIRST_SLOT
from leanline.learn.methods import frozen
from leanline.learn.metrics import Metrics
from leanline.model.atomic import Drain, replacing
from leanline.model.core import Core, Point
from leanline.model.learner import Learner
from leanline.read.columns import binary_array, from_numpy, to_numpy
from leanline.read.ledger import Ledger
from leanline.settings import PER_RUN, Settings
from leanline.vocabulary.vocabulary import Vocabulary

FORMAT = 1

GROUP_BYTES = 4 << 20
_SEAL = re.compile(rb"leanline model, format (\d+), crc32 ([0-9a-f]{8})")
_BLANK = b"0" * 8
_FOOTER_END = 1 << 14
_STANDINGS = ("clocks", "scores", "handicaps", "rows", "label_range")


class _Checksummed(io.RawIOBase):
    """Checksums and writes on a second thread while the first encodes, and holds the file's end
    back until the seal can be filled in."""

    def __init__(
        self, file: BinaryIO, pool: ThreadPoolExecutor, progress: Callable[[int], None]
    ) -> None:
        self._file, self._pool, self._progress, self._crc = file, pool, progress, 0
        self._waiting: list[bytes] = []
        self._writes: collections.deque[Future[None]] = collections.deque()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._waiting.append(data)
        return len(data)

    def send(self) -> None:
        self._writes.append(self._pool.submit(self._put, self._waiting))
        self._waiting = []
        if len(self._writes) > 4:
            self._writes.popleft().result()

    def _put(self, parts: list[bytes]) -> None:
        for part in parts:
            self._crc = zlib.crc32(part, self._crc)
            self._file.write(part)
        self._progress(sum(map(len, parts)))

    def seal(self) -> None:
        for write in self._writes:
            write.result()
        end = b"".join(self._waiting)
        *_, match = _SEAL.finditer(end, max(0, len(end) - _FOOTER_END))
        self._file.write(
            end[: match.start(2)] + b"%08x" % zlib.crc32(end, self._crc) + end[match.end(2) :]
        )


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
        sink = _Checksummed(file, pool, progress)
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
            seal = f"leanline model, format {FORMAT}, crc32 {_BLANK.decode()}"
            writer.add_key_value_metadata(
                {"leanline": json.dumps(_describe(core) | {"seal": seal})}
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


def _describe(core: Core) -> dict[str, Any]:
    with core.schema.lock:
        described = {"settings": core.settings.as_dict(), "schema": core.schema.describe()}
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


def load(path: Path) -> Core:
    """The settings that belong to one run, such as `passes`, start again from their defaults."""
    try:
        with pa.OSFile(str(path)) as file:
            before = os.fstat(file.fileno())
            core = read(file, str(path))
            if os.fstat(file.fileno()).st_mtime_ns != before.st_mtime_ns:
                raise ModelError(f"{path} changed while it was being read")
    except OSError as error:
        raise ModelError(f"{path}: {os.strerror(error.errno) if error.errno else error}") from None
    core.settings = dataclasses.replace(core.settings, **{n: getattr(Settings, n) for n in PER_RUN})
    core.is_trimmed = True
    return core


def _verify(file: Any, name: str) -> None:
    size = file.size()
    start = max(0, size - _FOOTER_END)
    end = file.read_at(size - start, start)
    if not (matches := list(_SEAL.finditer(end))):
        raise ModelError(f"{name} is not a leanline model, or it is cut short or damaged")
    seal = matches[-1]
    if int(seal[1]) > FORMAT:
        raise ModelError(
            f"{name} has format {int(seal[1])}, and this leanline reads up to format "
            f"{FORMAT}. Upgrade leanline"
        )
    crc, piece = 0, memoryview(bytearray(1 << 20))
    file.seek(0)
    for at in range(0, start, len(piece)):
        crc = zlib.crc32(piece[: file.readinto(piece[: start - at])], crc)
    if zlib.crc32(end[: seal.start(2)] + _BLANK + end[seal.end(2) :], crc) != int(seal[2], 16):
        raise ModelError(f"{name} is damaged: its checksum does not match")


def read(file: Any, name: str) -> Core:
    """From an Arrow file or buffer."""
    import pyarrow.parquet as pq

    _verify(file, name)
    parquet = pq.ParquetFile(file, pre_buffer=False, thrift_string_size_limit=2**31 - 1)
    stored = json.loads(parquet.metadata.metadata[b"leanline"])
    core = Core(Settings(**stored["settings"]))
    core.schema.restore(stored["schema"])
    if "candidates" not in stored:
        return core

    method = frozen.METHOD if stored["scoring_only"] else core.method
    method = averaging.with_mean(method) if averaging.FIELD in stored["fields"] else method
    team = core.new_team(method, stored["candidates"], stored["handicaps"], stored["baseline"])
    for standing in _STANDINGS:
        getattr(team.board, standing)[:] = stored[standing]
    slots, first = parquet.metadata.num_rows, 0
    team.reserve(0, slots, slots)
    vocabulary = Vocabulary(slots, stored["name_bytes"])
    for group in range(parquet.num_row_groups):
        for batch in parquet.read_row_group(group, use_threads=False).to_batches():
            keys, names, *states = batch.columns
            ends = np.frombuffer(names.buffers()[1], np.int32, len(names) + 1, 4 * names.offset)
            known = max(0, FIRST_SLOT - first)
            text = np.frombuffer(names.buffers()[2], np.uint8)
            vocabulary.extend(
                to_numpy(keys, np.uint64)[known:], ends[min(known, len(keys)) :], text
            )
            for target, state in zip(team.state(slots), states, strict=True):
                target[first : first + len(keys)] = to_numpy(state, np.float64).reshape(
                    len(keys), -1
                )
            first += len(keys)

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
