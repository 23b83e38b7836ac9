"""A scorer as an ONNX graph of standard operators, in doubles. Needs the `onnx` extra."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from leanline.errors import UsageError
from leanline.export.lookups import KNOT, TEXT, WHOLE, Lookup, knots_only_between_values, lookups
from leanline.features.table.knots import SHARE
from leanline.learn.losses.poisson import LARGEST_MARGIN
from leanline.score.description import Curve, Description
from leanline.version import __version__

OPSETS, IR_VERSION = {"": 20, "ai.onnx.ml": 2}, 9
OUTPUT = "prediction"
_NO_KEY = -(2**62)


def as_onnx(model: Description) -> bytes:
    model.require("ONNX", "category", "number")
    if OUTPUT in model.fields:
        raise UsageError(f"ONNX can't have the column {OUTPUT!r}, which names its output")
    graph = _Graph(model)
    margins = graph.op("Sum", *graph.terms())
    inputs = [
        helper.make_tensor_value_info(
            name, TensorProto.DOUBLE if field.column.role == "number" else TensorProto.STRING, ["N"]
        )
        for name, field in model.fields.items()
    ]
    kind = graph.finish(margins)
    outputs = [helper.make_tensor_value_info(OUTPUT, kind, ["N"])]
    whole = helper.make_model(
        helper.make_graph(graph.nodes, "leanline", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*pair) for pair in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="leanline",
        producer_version=__version__,
    )
    return bytes(whole.SerializeToString())


class _Graph:
    """Values are known by their names. A column is [N], and a part of the margins [N, outputs]."""

    def __init__(self, model: Description) -> None:
        self._model, self.nodes, self.constants = model, list[Any](), list[Any]()
        self._names = (name for i in itertools.count() if (name := f"_{i}") not in model.fields)
        self._keys = functools.cache(self._keys_of)

    def op(self, kind: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> str:
        """Inputs that are not names become constants. Returns the first output."""
        names = [next(self._names) for _ in range(outputs)]
        operands = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        domain = "ai.onnx.ml" if kind == "LabelEncoder" else None
        self.nodes.append(helper.make_node(kind, operands, names, domain=domain, **attributes))
        return names[0]

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), next(self._names)))
        return str(self.constants[-1].name)

    def terms(self) -> Iterator[str]:
        rows = self.op("Shape", next(iter(self._model.fields)))
        yield self.op("Expand", self._model.intercept, self.op("Concat", rows, [1], axis=0))
        for name in self._model.used:
            field = self._model.fields[name]
            for curve, x in (field.by_z, self._z), (field.by_x, str):
                if curve:
                    is_missing = self._upright(self.op("IsNaN", name))
                    yield self.op("Where", is_missing, 0.0, self._curve(curve, x(name)))
        for lookup in lookups(self._model):
            yield from self._look_up(lookup)

    def finish(self, margins: str) -> int:
        """Name the prediction, and return its type."""
        loss, classes, kind = self._model.loss, self._model.classes, int(TensorProto.DOUBLE)
        if classes:
            names = np.array(classes, object if isinstance(classes[0], str) else None)
            kind = helper.np_dtype_to_tensor_dtype(names.dtype)
            self.op("Gather", names, self.op("ArgMax", margins, axis=1, keepdims=0))
        else:
            margin = self.op("Squeeze", margins, [1])
            if loss == "logistic":  # Sigmoid may be a rough one
                self.op("Div", 1.0, self.op("Add", 1.0, self.op("Exp", self.op("Neg", margin))))
            elif loss == "poisson":
                self.op("Exp", self.op("Min", margin, LARGEST_MARGIN))
        self.nodes[-1].output[0] = OUTPUT
        return kind

    def _upright(self, column: str) -> str:
        return self.op("Unsqueeze", column, [1])

    def _z(self, name: str) -> str:
        field = self._model.fields[name]
        return self.op("Div", self.op("Sub", name, field.centre), field.spread)

    def _curve(self, curve: Curve, x: str) -> str:
        x = self._upright(x)
        passed = self.op("Cast", self.op("GreaterOrEqual", x, curve.points), to=TensorProto.INT64)
        piece = self.op("ReduceSum", passed, [1], keepdims=0)
        rise = self.op("Mul", self.op("Gather", curve.slopes, piece), x)
        return self.op("Add", self.op("Gather", curve.intercepts, piece), rise)

    def _trimmed(self, name: str) -> str:
        """One more cell keeps the split from having no column at all."""
        cells = self.op("Concat", name, np.array(["x"], object), axis=0)
        split = self.op("StringSplit", cells, outputs=2, maxsplit=0)
        return self.op("Slice", self.op("Reshape", split, [-1]), [0], [-1])

    def _keys_of(self, name: str, kind: str) -> list[tuple[str, str | None]]:
        """Each that a row has, with its value unless that is 1."""
        if kind == TEXT:
            return [(self._trimmed(name), None)]

        def key(is_there: str, number: str) -> str:
            chosen = self.op("Where", is_there, number, float(_NO_KEY))
            return self.op("Cast", chosen, to=TensorProto.INT64)

        is_round = self.op("Equal", name, self.op("Floor", name))
        is_whole = self.op("And", is_round, self.op("Less", self.op("Abs", name), 1e18))
        if kind == WHOLE:
            return [(key(is_whole, name), self._constant(SHARE))]
        field, is_missing = self._model.fields[name], self.op("IsNaN", name)
        assert kind == KNOT
        assert field.knot is not None
        place = self.op("Squeeze", self._curve(field.knot, self._z(name)), [1])
        knot = self.op("Floor", place := self.op("Where", is_missing, 0.0, place))
        above = self._upright(self.op("Mul", self.op("Sub", place, knot), SHARE))
        if knots_only_between_values(field):
            is_missing = self.op("Or", is_missing, is_whole)
        lower = key(self.op("Not", is_missing), knot)
        return [(lower, self.op("Sub", SHARE, above)), (self.op("Add", lower, 1), above)]

    def _numbered(self, column: str, keys: Sequence[Any]) -> str:
        """From 1, with 0 for any other."""
        kind = "keys_strings" if isinstance(keys[0], str) else "keys_int64s"
        numbers = {kind: keys, "values_int64s": range(1, len(keys) + 1), "default_int64": 0}
        return self.op("LabelEncoder", column, **numbers)  # type: ignore[arg-type]

    def _look_up(self, lookup: Lookup) -> Iterator[str]:
        weights = self._constant([np.zeros_like(self._model.intercept), *lookup.weights.values()])
        for keys in itertools.product(*(self._keys(*by) for by in lookup.by)):
            part = self.op("Gather", weights, self._rows(lookup, [key for key, _ in keys]))
            for _, value in keys:
                part = self.op("Mul", part, value) if value else part
            yield part

    def _rows(self, lookup: Lookup, columns: Sequence[str]) -> str:
        """The combinations are numbered a column at a time, so that their codes stay small."""
        found, codes = "", np.zeros(len(lookup.weights), np.int64)
        for column, keys in zip(columns, zip(*lookup.weights, strict=True), strict=True):
            numbers = {key: i for i, key in enumerate(dict.fromkeys(keys), 1)}
            own, size = self._numbered(column, list(numbers)), len(numbers) + 1
            pairs = (codes * size + [numbers[key] for key in keys]).tolist()
            places = {pair: i for i, pair in enumerate(dict.fromkeys(pairs), 1)}
            if found:
                own = self._numbered(self.op("Add", self.op("Mul", found, size), own), list(places))
            found, codes = own, np.array([places[pair] for pair in pairs])
        return found
