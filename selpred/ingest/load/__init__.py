"""Stage 4: staged outcomes, labels and tags go into the store."""
