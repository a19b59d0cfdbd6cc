"""From cells as people write them to values. `settle` decides a column's `Spelling` once; the rest only apply it."""
