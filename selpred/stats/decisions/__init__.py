"""What a shipped policy rests on: splits, calibrators' fits, certified thresholds and monitors."""
