"""Outside services on loopback that are slow, need TLS, or stand in between."""

import select
import socket
import ssl
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

import trustme


class Peer(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.port, self.closing, self.heard = self.server_address[1], threading.Event(), []
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *details):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Handler(StreamRequestHandler):
    def handle(self):
        with suppress(OSError):
            self.server.talk(self.request, self.rfile)


class Dripping(Peer):
    """Sends `beginning`, and then single bytes for ever, too often for any timeout on a read."""

    def __init__(self, beginning=b"HTTP/1.1 200 OK\r\nX-Slow: "):
        self.beginning = beginning
        super().__init__()

    def talk(self, client, lines):
        self.heard.append(client)
        client.sendall(self.beginning)
        while not self.closing.wait(0.05):
            client.sendall(b"a")


class Proxy(Peer):
    """Opens a tunnel to the port that is asked for, on loopback."""

    status = 200

    def talk(self, client, lines):
        self.heard.append(head := b"".join(iter(lines.readline, b"\r\n")).decode())
        client.sendall(b"HTTP/1.1 %d Said\r\n\r\n" % self.status)
        if self.status == 200:
            join(client, int(head.split()[1].rpartition(":")[2]))


class TLSFront(Peer):
    """Ends TLS in front of a plain server on loopback."""

    def __init__(self, context, port):
        self.context, self.behind = context, port
        super().__init__()

    def talk(self, client, lines):
        with self.context.wrap_socket(client.dup(), server_side=True) as secured:
            join(secured, self.behind)


def join(client, port):
    with socket.create_connection(("127.0.0.1", port)) as server:
        while True:
            source = select.select([client, server], [], [])[0][0]
            if not (data := source.recv(65536)):
                return
            (server if source is client else client).sendall(data)


class Authority:
    """A company's own CA."""

    def __init__(self, folder):
        self.ca, self.file = trustme.CA(), str(folder / "ca.pem")
        self.ca.cert_pem.write_to_path(self.file)

    def server_context(self, name="localhost"):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.ca.issue_cert(name).configure_cert(context)
        return context
