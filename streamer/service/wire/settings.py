"""The `[input]` settings: what the records on the input topic look like."""

from typing import Literal

from pydantic import Field

from streamer.settings import Section

TimeUnit = Literal["s", "ms", "us", "ns"]


class InputSettings(Section):
    format: Literal["native"] = "native"
    time_unit: TimeUnit = "us"
    time_marks: Literal["start", "end"] = "start"
    max_record_bytes: int = Field(4 * 2**20, gt=0)
