"""Long polls on bare sockets, so that a test can hold thousands and see whether one was answered."""

import json
import socket
from http.client import HTTPResponse


def start_poll(site, review, query="wait=60"):
    connection = socket.create_connection(("127.0.0.1", site.port), timeout=90)
    head = f"Host: 127.0.0.1\r\nAuthorization: Bearer {site.keys['support-bot']}"
    connection.sendall(f"GET /api/v1/reviews/{review['id']}?{query} HTTP/1.1\r\n{head}\r\n\r\n".encode())
    return connection


def finish_poll(connection):
    with connection, HTTPResponse(connection) as reply:
        reply.begin()
        return json.load(reply)


def is_held(connection):
    connection.settimeout(0)
    try:
        connection.recv(1, socket.MSG_PEEK)
    except BlockingIOError:
        return True
    finally:
        connection.settimeout(90)
    return False
