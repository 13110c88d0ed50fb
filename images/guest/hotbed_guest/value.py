"""Converts the value of a program's last expression to JSON if possible, or else to a repr of limited length."""

from __future__ import annotations

import contextlib
import datetime
import math
import os
import reprlib
import sys
from json import dumps  # Bound now: the program may leave `json` patched.
from typing import Any

MAX_JSON_BYTES = 1 << 20
# The service shortens a repr much further, once it has masked the secrets in it.
_MAX_REPR_CHARACTERS = 150_000
_MAX_DEPTH = 64
# These types are matched by name, so that their modules need not be imported.
_SHOWN_AS_TEXT = ("Decimal", "Interval", "Period", "UUID")


class _NotJson(Exception):
    pass


def describe(value: object) -> tuple[str, str]:
    """Returns the kind of result ("value" or "repr"), and the result as JSON text."""
    # Conversions and reprs can run the program's own code, so they may raise any exception.
    with contextlib.suppress(Exception):
        plain = _Converter().convert(value, 0)
        text = dumps(plain, ensure_ascii=False, separators=(",", ":"))
        if plain is not None and len(text.encode(errors="replace")) <= MAX_JSON_BYTES:
            return "value", text
    return "repr", dumps(_bounded_repr(value), ensure_ascii=False)


def describe_cell(cell: object) -> object:
    """Returns one cell of a table as plain JSON data."""
    try:
        return _Converter().convert(cell, 0)
    except _NotJson:
        return str(cell)


def as_plain_data(value: object) -> object:
    """Returns None if the value has no JSON form, or is too large."""
    try:
        return _Converter().convert(value, 0)
    except _NotJson:
        return None


class _Converter:
    """Converts a value to plain JSON data. It stops as soon as the size limit is exceeded, so a huge value is cheap."""

    def __init__(self) -> None:
        self._room = MAX_JSON_BYTES

    def convert(self, value: Any, depth: int) -> object:
        self._room -= len(value) + 2 if isinstance(value, str) else 2
        if self._room < 0 or depth > _MAX_DEPTH:
            raise _NotJson
        if value is None or isinstance(value, (bool, str)):
            return value
        if isinstance(value, int) and -(2**63) <= value < 2**64:
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        if isinstance(value, (list, tuple)):
            return [self.convert(item, depth + 1) for item in value]
        if isinstance(value, dict):
            return self._convert_dict(value, depth + 1)
        return self.convert(self._simplify(value), depth + 1)

    def _convert_dict(self, value: dict[object, object], depth: int) -> object:
        converted = {}
        for key, item in value.items():
            name = self.convert(key, depth)
            if isinstance(name, list):
                raise _NotJson
            converted[name if isinstance(name, str) else dumps(name)] = self.convert(item, depth)
        if len(converted) != len(value):
            raise _NotJson
        return converted

    def _simplify(self, value: Any) -> object:
        numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
        if pandas and (value is pandas.NaT or value is pandas.NA):
            return None
        if isinstance(value, (datetime.date, datetime.time)):
            return value.isoformat()
        if isinstance(value, (os.PathLike, datetime.timedelta)) or type(value).__name__ in _SHOWN_AS_TEXT:
            return str(value)
        if numpy and isinstance(value, (numpy.ndarray, numpy.generic)) and value.size <= self._room:
            # tolist() would turn nanosecond times into bare integers.
            return (value.astype(str) if value.dtype.kind in "mM" else value).tolist()
        raise _NotJson


class _Shortener(reprlib.Repr):
    """Shortens a repr by dropping items and the end of a long text.

    It never drops the middle of a text, because that could cut a secret in two and keep it from being masked.
    """

    def __init__(self) -> None:
        super().__init__()
        self.maxlevel = 4
        self.maxlist = self.maxtuple = self.maxdict = self.maxset = self.maxfrozenset = 100
        self.maxlong = self.maxother = sys.maxsize
        self._room = _MAX_REPR_CHARACTERS

    def repr1(self, x: object, level: int) -> str:
        if self._room <= 0:
            return "..."
        text = repr(x[:_MAX_REPR_CHARACTERS]) if type(x) in (str, bytes) else super().repr1(x, level)  # type: ignore[index]
        self._room -= len(text)
        return text


def _bounded_repr(value: object) -> str:
    try:
        return _Shortener().repr(value)[:_MAX_REPR_CHARACTERS]
    except Exception:
        return object.__repr__(value)
