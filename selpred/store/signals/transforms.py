"""Signals read another way: neg:NAME, abs:NAME and event:NAME. Nothing is stored for them.

Each has three forms, which agree to the last bit: on arrays, in SQL, and as a policy's formula.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from selpred.stats.cells import Floats

NEG, ABS, EVENT = "neg", "abs", "event"

_NAME = re.compile(r"(neg|abs):(.+)|event:(.+?)(?::(0?\.\d+))?")
# Rounding keeps 1 - 0.33 tied with 0.67, and on the right side of a bin's edge.
_GRID = 1e15


@dataclass(frozen=True)
class Transform:
    """`event` turns an event's probability p into that of the predicted class: p, or else 1 - p.

    >>> import numpy as np
    >>> Transform.named("event:p").of(np.array([0.33, 0.67])).tolist()
    [0.67, 0.67]
    """

    kind: str
    base: str
    # The event is predicted from this probability on.
    cutoff: float = 0.5

    @classmethod
    def named(cls, name: str) -> Transform | None:
        if not (parts := _NAME.fullmatch(name)):
            return None
        return cls(parts[1] or EVENT, parts[2] or parts[3], float(parts[4] or 0.5))

    @property
    def name(self) -> str:
        cutoff = f":{self.cutoff:.15f}".rstrip("0") if self.cutoff != 0.5 else ""
        return f"{self.kind}:{self.base}{cutoff}"

    def of(self, values: Floats) -> Floats:
        import numpy as np

        if self.kind != EVENT:
            return 0.0 - values if self.kind == NEG else np.abs(values)
        return np.where(values >= self.cutoff, values, np.floor((1 - values) * _GRID + 0.5) / _GRID)

    def sql(self, value: str) -> str:
        if self.kind != EVENT:
            return f"0 - {value}" if self.kind == NEG else f"abs({value})"
        return (
            f"CASE WHEN {value} >= '{self.cutoff!r}'::DOUBLE THEN {value} "
            f"ELSE floor((1 - {value}) * 1e15 + 5e-1) / 1e15 END"
        )

    def tree(self, value: Any) -> list[Any]:
        if self.kind != EVENT:
            return ["signal", ["-", 0.0, value] if self.kind == NEG else ["abs", value]]
        rest = ["/", ["floor", ["+", ["*", ["-", 1.0, value], _GRID], 0.5]], _GRID]
        return ["signal", ["if", [">=", value, self.cutoff], value, rest]]
