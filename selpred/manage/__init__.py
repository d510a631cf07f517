"""The verbs that look into the store or change it: runs, sql, derive, tag, split and export."""
