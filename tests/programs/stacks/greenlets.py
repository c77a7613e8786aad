"""Greenlets that do known amounts of work, and switch from equal and from unequal depths."""
from greenlet import getcurrent, greenlet

home = getcurrent()


def burn(units):
    for _ in range(units):
        for _ in range(250):
            pass


def through_c(levels, function):
    return sorted([0], key=lambda _: through_c(levels - 1, function)) if levels else function()


def light():
    for _ in range(20):
        burn(10)
        through_c(2, second.switch)


def heavy():
    for _ in range(20):
        burn(90)
        third.switch()


def middle():
    for _ in range(20):
        burn(30)
        greenlet(child).switch()
        home.switch()


def child():
    burn(20)


def victim():
    try:
        through_c(1, home.switch)
    except ValueError:
        burn(800)


def drive():
    for _ in range(20):
        first.switch()
        burn(50)
    waiting = greenlet(victim)
    waiting.switch()
    waiting.throw(ValueError)


first, second, third = greenlet(light), greenlet(heavy), greenlet(middle)
drive()
