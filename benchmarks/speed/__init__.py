"""Speed and memory. These need an idle machine."""
