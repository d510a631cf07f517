"""What is kept about runs beside their rows: metadata, labels, late truths, saved results."""
