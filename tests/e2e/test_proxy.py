"""Proxy settings that kubectl accepts."""

import json
import select
import socket
import socketserver
import threading

import pytest


class Socks(socketserver.BaseRequestHandler):
    """SOCKS 5 that takes every connection to the test's API server, whichever host was asked for."""

    def handle(self):
        self.request.recv(257)
        self.request.sendall(b"\5\0")
        self.server.requests.append(self.request.recv(262))
        with socket.create_connection(("127.0.0.1", self.server.target)) as upstream:
            self.request.sendall(b"\5\0\0\1" + bytes(6))
            peers = {self.request: upstream, upstream: self.request}
            while data := (ready := select.select(list(peers), [], [])[0][0]).recv(65536):
                peers[ready].sendall(data)


@pytest.fixture
def socks(cluster):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks) as server:
        server.daemon_threads, server.target, server.requests = True, cluster.port, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_socks_and_a_no_proxy_with_empty_items(stack, cluster, socks):
    proxy, config = f"socks5://127.0.0.1:{socks.server_address[1]}", json.loads(cluster.kubeconfig.read_text())
    stack.environment = stack.environment | {"HTTPS_PROXY": proxy, "NO_PROXY": ",other.test,,"}
    stack.run("apply", "secrets")
    assert socks.requests == []

    config["clusters"][0]["cluster"]["server"] = "https://api.cluster.test:6443"
    cluster.kubeconfig.write_text(json.dumps(config))
    stack.run("apply", "secrets")
    assert b"api.cluster.test" in socks.requests.pop()

    config["clusters"][0]["cluster"] |= {"server": "https://api.other.test:6443", "proxy-url": proxy}
    cluster.kubeconfig.write_text(json.dumps(config))
    stack.run("apply", "secrets")
    assert b"api.other.test" in socks.requests.pop()
