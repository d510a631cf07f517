"""`cascade`: which of a cheap model's answers to keep, and which to send to a big model."""
