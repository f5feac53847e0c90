"""The client of the Extensions API keeps its connection, and does not depend on that."""

import socket
import threading

import pytest

from flowless.runtime.events.extension import Extension

HEAD = b"HTTP/1.0 200 OK\r\nLambda-Extension-Identifier: me\r\n"
SIZED = HEAD + b"Content-Length: 2\r\n\r\n{}"


@pytest.mark.parametrize(
    ("reply", "replies_each", "connections"), [(SIZED, 4, 1), (SIZED, 1, 4), (HEAD + b"\r\n{}", 1, 4)]
)
def test_each_call_is_made_once_whether_or_not_lambda_keeps_the_connection(reply, replies_each, connections):
    paths = []

    def serve():
        for _ in range(connections):
            with server.accept()[0] as connection:
                for _ in range(replies_each):
                    paths.append(connection.recv(4096).split()[1].rpartition(b"/")[2])
                    connection.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        extension = Extension(f"127.0.0.1:{server.getsockname()[1]}")
        for _ in range(3):
            extension.next()
    assert paths == [b"register", b"next", b"next", b"next"]
