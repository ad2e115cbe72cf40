"""Finds time, names and numbers in a collector's JSON, by the paths in the settings. Keeps no state."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from streamer.records import InputError
from streamer.service.wire.settings import InputSettings
from streamer.service.wire.values import PER_SECOND, read_name, read_time, show
from streamer.settings import SECOND, format_duration

_ABSENT = object()


class Reading(NamedTuple):
    """One entry. Integers stay exact, and None is no value."""

    time: int
    group: str | None
    series: str
    value: int | float | None
    backlog: int | float | None


class Mapping:
    def __init__(self, settings: InputSettings, interval: int) -> None:
        assert settings.time and settings.value  # validated for every format but native
        self._settings, self._interval = settings, interval
        self._time, self._value = settings.time, settings.value
        self._coarse_unit = interval * PER_SECOND[settings.time_unit] < SECOND

    def read(self, record: Any) -> list[Reading]:
        """The record's entries that match, oldest first."""
        readings = []
        for entry in self._entries(record):
            value = _find(entry, self._value)
            wanted = all(str(_find(entry, path)) == text for path, text in self._settings.where.items())
            if wanted and value is not _ABSENT:
                readings.append(self._read_entry(entry, value))
        return sorted(readings, key=lambda reading: reading.time)

    def describe_mismatch(self, record: Any) -> str:
        condition = " and matches input.where" if self._settings.where else ""
        found = _list_paths(next(iter(self._entries(record)), {}))
        return f"no entry so far has {self._value} (input.value){condition}; the first has {found}"

    def _entries(self, record: Any) -> list[dict[str, Any]]:
        if self._settings.batch and type(batch := _find(record, self._settings.batch)) is list:
            record = batch
        entries = record if type(record) is list else [record]
        for entry in entries:
            if type(entry) is not dict:
                raise InputError(f"an entry must be a JSON object, not {show(entry)}")
        return entries

    def _read_entry(self, entry: dict[str, Any], value: Any) -> Reading:
        settings = self._settings
        stamp = _require(entry, self._time, "time")
        time = read_time(stamp, self._time, settings.time_unit)
        if self._coarse_unit and type(stamp) is int:
            raise InputError(
                f"{self._time} counts whole {settings.time_unit}; {cut_time_advice(self._interval)}"
            )
        backlog = _find(entry, settings.backlog) if settings.backlog else _ABSENT
        return Reading(
            time,
            _name(entry, settings.group, "group") if settings.group else None,
            _name(entry, settings.series, "series"),
            self._number(value, self._value),
            None if backlog is _ABSENT else self._number(backlog, str(settings.backlog)),
        )

    def _number(self, value: Any, path: str) -> int | float | None:
        number = _parse_number(value) if type(value) is str else value
        if number is None:
            return None
        if type(number) not in (int, float):
            raise InputError(f"{path} must be a number, not {show(value)}")
        # A sentinel that has passed through a double, as 2**64 - 1 does to become 1.8446744073709552e19.
        rounded = type(number) is float or number >= 2**64
        sentinels = self._settings.sentinels
        if math.isnan(number) or number in sentinels or (rounded and float(number) in map(float, sentinels)):
            return None
        return number


def cut_time_advice(interval: int) -> str:
    return (
        f"that cannot tell intervals of {format_duration(interval)} apart. Set engine.interval to the period "
        "of the polls, or have the collector send finer timestamps (Telegraf: precision and "
        "json_timestamp_units) and set input.time_unit to match"
    )


def _parse_number(text: str) -> Any:
    """The number in the text, or else the text. Whole numbers never pass through a float."""
    if len(text) > 40:
        return text
    try:
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    except ValueError:
        return text


def _find(entry: Any, paths: str) -> Any:
    for path in paths.split("|"):
        node = entry
        while type(node) is dict and path:
            if path in node:  # tried whole first, as a key may hold dots
                return node[path]
            key, _, path = path.partition(".")
            node = node.get(key)
    return _ABSENT


def _require(entry: dict[str, Any], path: str, setting: str) -> Any:
    found = _find(entry, path)
    if found is _ABSENT:
        raise InputError(f"the entry has no {path} (input.{setting}); it has {_list_paths(entry)}")
    return found


def _name(entry: dict[str, Any], paths: tuple[str, ...], setting: str) -> str:
    parts = []
    for path in paths:
        part = _require(entry, path, setting)
        parts.append(str(part) if type(part) is int else read_name(part, path))
    return read_name("/".join(parts), setting)


def _list_paths(entry: dict[str, Any]) -> str:
    def walk() -> Iterator[str]:
        for key, node in entry.items():
            yield from (f"{key}.{inner}" for inner in node) if type(node) is dict else [key]

    paths = list(walk())
    return ", ".join(repr(path[:120]) for path in paths[:20]) + (", ..." if paths[20:] else "") or "nothing"
