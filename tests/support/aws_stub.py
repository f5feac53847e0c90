"""A loopback server that answers as told, and cheaply: for scripted faults, and under the benchmarks."""

import contextlib
import datetime
import ipaddress
import socket
import socketserver
import ssl
import threading
from dataclasses import dataclass
from pathlib import Path

HANG_UP = "hang up"
STALL = "stall"


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes
    connection: int
    """Counts from 0, in the order in which they were opened."""


class Stub(socketserver.ThreadingTCPServer):
    """`answer(request)` returns `(status, headers, body)`, raw bytes to end on, HANG_UP or STALL."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, answer, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.requests = []
        self.connections = []
        self.lock = threading.Lock()
        self.tls = None
        if certificate:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(certificate, Path(certificate).with_suffix(".key"))
        self.url = f"{'https' if self.tls else 'http'}://127.0.0.1:{self.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.drop_connections()
        self.server_close()

    def drop_connections(self):
        for connection in self.connections:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        stub = self.server
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            peer = stub.tls.wrap_socket(self.request, server_side=True) if stub.tls else self.request
            with stub.lock:
                number = len(stub.connections)
                stub.connections.append(peer)
            with peer, peer.makefile("rb") as stream:
                while (request := _read(peer, stream, number)) and self.respond(peer, request):
                    pass

    def respond(self, peer, request):
        self.server.requests.append(request)
        answer = self.server.answer(request)
        if isinstance(answer, bytes):
            peer.sendall(answer)
        elif isinstance(answer, tuple):
            status, headers, body = answer
            body = body.encode() if isinstance(body, str) else body
            lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            peer.sendall(f"HTTP/1.1 {status} -\r\n{lines}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        return isinstance(answer, tuple) or answer == STALL


def _read(peer, stream, connection):
    if not (first := stream.readline()):
        return None
    method, path, _ = first.decode().split()
    headers = {}
    while line := stream.readline().strip():
        name, _, value = line.decode().partition(":")
        headers[name.lower()] = value.strip()
    if headers.get("expect") == "100-continue":
        peer.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
    return Request(method, path, headers, stream.read(int(headers.get("content-length", 0))), connection)


def loopback_certificate(folder, host=None):
    """The path of a new self-signed certificate for 127.0.0.1, or else that host, with its key beside it."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "loopback")])
    subject = x509.DNSName(host) if host else x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        .add_extension(x509.SubjectAlternativeName([subject]), False)
        .sign(key, hashes.SHA256())
    )
    path = Path(folder, "loopback.pem")
    path.write_bytes(certificate.public_bytes(Encoding.PEM))
    path.with_suffix(".key").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return path


def subscriptions(count, more=""):
    """SNS's answer to ListSubscriptionsByTopic."""
    members = "<member><Protocol>sqs</Protocol></member>" * count
    page = f"<ListSubscriptionsByTopicResult><Subscriptions>{members}</Subscriptions>{more}</ListSubscriptionsByTopicResult>"
    return (
        200,
        {"Content-Type": "text/xml"},
        f'<ListSubscriptionsByTopicResponse xmlns="http://sns.amazonaws.com/doc/2010-03-31/">{page}</ListSubscriptionsByTopicResponse>',
    )
