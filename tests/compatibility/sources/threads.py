"""The profiled program: work runs in the main thread, and then in a second one."""
import threading


def square(number):
    return number * number


def work():
    for number in range(20):
        square(number)


work()
threading.Thread(target=work).start()
