"""Looking after a store: finding damage, and removing what is pruned or forgotten."""
