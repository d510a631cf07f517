"""Whether an agent may still state its confidence. It needs no store; see docs/methods/drift.md.

`decide` is a pure function of a `State` and a `Policy`. `Monitor` takes one claim at a time.
"""

from selpred.guard.monitor import Monitor
from selpred.guard.state import Decision, Policy, State
from selpred.guard.verdicts import decide

__all__ = ["Decision", "Monitor", "Policy", "State", "decide"]
