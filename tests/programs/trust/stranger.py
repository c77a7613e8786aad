"""Plays another user of the host beside a run that the test has started.

    stranger.py hold NAME        takes the abstract name, and answers callers with descriptors
    stranger.py call NAME N HEX  connects N times, and sends those bytes with a descriptor

It prints "ready", and at the end of its input, how much it got: callers, or packets.
"""
import os
import select
import socket
import sys


def new_socket():
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def hold(name):
    listener = new_socket()
    listener.bind(name)
    listener.listen()
    print("ready", flush=True)
    callers = 0
    while listener in select.select([listener, sys.stdin], [], [])[0]:
        callers += 1
        with listener.accept()[0] as caller:
            try:
                socket.send_fds(caller, [b"\0"], [os.open("/bin/false", os.O_RDONLY)] * 3)
            except OSError:
                pass
    return callers


def call(name, count, packet):
    connections = [new_socket() for _ in range(int(count))]
    for connection in connections:
        connection.connect(name)
        try:
            if packet:
                socket.send_fds(connection, [bytes.fromhex(packet)], [sys.stdin.fileno()])
        except OSError:
            pass
    print("ready", flush=True)
    sys.stdin.read()
    return sum(map(has_packet, connections))


def has_packet(connection):
    try:
        return bool(connection.recv(1 << 17))
    except ConnectionResetError:
        return False


print({"hold": hold, "call": call}[sys.argv[1]]("\0" + sys.argv[2], *sys.argv[3:]))
