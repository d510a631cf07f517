"""The signals that ship with selpred: formulas over the keys that a run recorded."""

from __future__ import annotations

_COUNT = '"raw:llm_evidence_count"'
_EVIDENCE = f"(least({_COUNT}, 3) / 3)"
_SIMILARITY = 'clip(coalesce("raw:retrieval_similarity_mean", 0))'
_VERBALIZED = 'coalesce(clip(("raw:verbalized_confidence" - 1) / 4), 0.5)'
_CONSISTENCY = 'clip("raw:consistency_modal_confidence")'

# Ties are exact equality of floats, so the order of operations is part of each definition.
BUILTIN_SIGNALS = {
    "llm": _COUNT,
    "total_evidence": _COUNT,
    "retrieval_similarity_mean": 'coalesce("raw:retrieval_similarity_mean", 0)',
    "retrieval_similarity_max": 'coalesce("raw:retrieval_similarity_max", 0)',
    "hybrid_evidence_similarity": f"0.5 * {_EVIDENCE} + 0.5 * {_SIMILARITY}",
    "verbalized": _VERBALIZED,
    "hybrid_verbalized": f"clip(0.4 * {_VERBALIZED} + 0.3 * {_EVIDENCE} + 0.3 * {_SIMILARITY})",
    "token_msp": 'clip("raw:token_msp")',
    "token_pe": '1 / (1 + "raw:token_pe")',
    "token_energy": 'clip(exp("raw:token_energy"))',
    "consistency": _CONSISTENCY,
    "consistency_inverse_std": '1 / (1 + "raw:consistency_score_std")',
    "hybrid_consistency": f"clip(0.4 * {_CONSISTENCY} + 0.3 * {_EVIDENCE} + 0.3 * {_SIMILARITY})",
}
