"""What the algorithms that don't adapt share."""
