"""Moving runs between stores, and to and from an export."""
