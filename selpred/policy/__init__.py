"""Refusal policies at inference time, with the standard library alone and no store.

    policy = selpred.policy.load("policy.json")
    if policy.accepts({"confidence": 0.93}):
        ...

Only the names below are public.
"""

from selpred.policy.deciding import LOW_CONFIDENCE, Decision, Policy, load

__all__ = ["LOW_CONFIDENCE", "Decision", "Policy", "load"]
