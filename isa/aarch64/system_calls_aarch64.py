"""For the Python package, which is installed with this file of every architecture."""
PERF_EVENT_OPEN = 241
