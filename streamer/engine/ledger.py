"""How step-1 grants compared with what then arrived."""

import numpy as np

from streamer.engine.history import NEVER
from streamer.models.columns import Column, Columns
from streamer.models.compiled import kernel
from streamer.records import Array

TOTALS = ("granted", "shortfall", "surplus")


class Ledger:
    def __init__(self) -> None:
        self._totals = np.zeros(len(TOTALS))
        self.state = Columns(
            {}, {"totals": self._totals}, due=Column((), np.int64, NEVER), grant=Column((), np.float64)
        )

    def settle(self, rows: Array, slot: int, arrived: Array, grants: Array) -> None:
        """Settle the grants that were made for `slot`, and note those for the next."""
        due, granted = self.state.arrays.values()
        _settle(due, granted, self._totals, rows, slot, arrived, grants)

    def totals(self) -> dict[str, float]:
        return dict(zip(TOTALS, self._totals.tolist(), strict=True))


@kernel
def _settle(
    due: Array, granted: Array, totals: Array, rows: Array, slot: int, arrived: Array, grants: Array
) -> None:
    for s in range(len(rows)):
        row = rows[s]
        if due[row] == slot and arrived[s] == arrived[s]:
            totals[0] += granted[row]
            totals[1] += max(arrived[s] - granted[row], 0)
            totals[2] += max(granted[row] - arrived[s], 0)
        due[row], granted[row] = slot + 1, grants[s, 0]
