"""Stands in for the module of this name in perf, for scripts that handle samples."""
from typing import Any, Optional


def perf_sample_srcline(context: Any) -> tuple[Optional[str], int]:
    """The source file and line of the sample that is being handled."""
    return (context.frame.file, context.frame.line) if context.frame else (None, 0)
