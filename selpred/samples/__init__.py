"""The only way from the store to rows."""
