"""One input partition's decoder."""

from typing import Any

import orjson

from streamer.records import Frame, InputError, Sample, Saved
from streamer.service.wire.native import read_record
from streamer.service.wire.settings import InputSettings


class Decoder:
    def __init__(self, settings: InputSettings, interval: int) -> None:
        self._settings = settings
        self._time_shift = -interval if settings.time_marks == "end" else 0

    def decode(self, payload: bytes | None, source: Any = None) -> list[Frame | Sample]:
        """What one record holds. Raises InputError, and then has changed nothing."""
        if not payload:
            raise InputError("the record is empty")
        if len(payload) > self._settings.max_record_bytes:
            raise InputError(
                f"the record has {len(payload)} bytes; input.max_record_bytes is {self._settings.max_record_bytes}"
            )
        try:
            record = orjson.loads(payload)
        except orjson.JSONDecodeError as error:
            raise InputError(f"the record is not JSON: {error}") from None
        return [read_record(record, source, self._settings.time_unit, self._time_shift)]

    def save(self) -> Saved:
        return Saved({}, {})

    def restore(self, saved: Saved) -> None:
        """Native records need no state."""
