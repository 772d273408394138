"""The commands behind every measured figure in the manual. Run them from the clone's root."""
