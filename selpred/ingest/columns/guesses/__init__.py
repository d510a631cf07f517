"""Fields that no usual name or flag gave: a looser name proposes each, and its cells confirm it."""
