"""Stands in for perf's module of this name, without its support for tracepoints."""
from collections import defaultdict
from typing import Any


def autodict() -> "defaultdict[Any, Any]":
    """A dictionary that grows nested dictionaries as they are looked up."""
    return defaultdict(autodict)
