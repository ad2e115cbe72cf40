"""The OLT's side: keep a port's freshest advice, and merge it with the DBA's own grants and reports.

Needs only numpy. It has no clock: every call is told the time, in microseconds since 1970.
"""

from streamer.controller.core import Controller, Receipt
from streamer.controller.needs import Reports

__all__ = ["Controller", "Receipt", "Reports"]
