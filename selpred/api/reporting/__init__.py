"""How `Store.report` composes the other verbs into a page."""
