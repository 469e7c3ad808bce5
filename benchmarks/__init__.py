"""dgr beside the usual research loop. `make bench` runs these; they are not installed."""
