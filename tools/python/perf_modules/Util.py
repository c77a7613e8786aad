"""Stands in for perf's module of this name: its helpers for times."""
NSECS_PER_SEC = 10**9


def avg(total: float, count: float) -> float:
    return total / count


def nsecs(seconds: int, nanoseconds: int) -> int:
    return seconds * NSECS_PER_SEC + nanoseconds


def nsecs_secs(nanoseconds: int) -> float:
    return nanoseconds / NSECS_PER_SEC


def nsecs_nsecs(nanoseconds: int) -> int:
    return nanoseconds % NSECS_PER_SEC


def nsecs_str(nanoseconds: int) -> str:
    seconds, rest = divmod(nanoseconds, NSECS_PER_SEC)
    return f"{seconds:5}.{rest:09}"


def clear_term() -> None:
    print("\033[H\033[2J")
