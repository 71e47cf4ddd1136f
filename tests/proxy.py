"""A network between Kafka's clients and its brokers that delays, cuts and delivers late."""

import socket
import time
from contextlib import suppress
from dataclasses import replace
from threading import Lock, Thread

from dubio.infra.local.ports import LOOPBACK

PRODUCE, END_TRANSACTION, COMMIT_OFFSETS, LOG_IN = 0, 26, 28, 36
"""Kafka's API keys."""


class Proxy:
    """Its `settings` reach the same brokers through it, for it puts its own ports into their answers."""

    def __init__(self, direct):
        ports = [int(address.rpartition(":")[2]) for address in direct.bootstrap.split(",")]
        self._listeners = {port: socket.create_server((LOOPBACK, 0)) for port in ports}
        self._ports = {port: listener.getsockname()[1] for port, listener in self._listeners.items()}
        self.settings = replace(direct, bootstrap=",".join(f"{LOOPBACK}:{p}" for p in self._ports.values()))
        self.delay = 0
        """Seconds that each request waits."""
        self.withheld = []
        self._wanted, self._clients, self._lock = None, set(), Lock()
        for port in ports:
            Thread(target=self._accept, args=(port,), daemon=True).start()

    def cut(self):
        """End every connection. New ones are accepted."""
        for client in list(self._clients):
            _hang_up(client)

    def withhold(self, api, holding=b"", *, cut=True):
        """Keep back the next such request that holds these bytes. Its sender is cut off, or left waiting."""
        self._wanted = api, holding, cut

    def deliver(self):
        """Hand the brokers what was kept back, and wait for their answers."""
        while self.withheld:
            port, request = self.withheld.pop(0)
            with socket.create_connection((LOOPBACK, port), 30) as broker:
                broker.sendall(request)
                next(_frames(broker))

    def close(self):
        for listener in self._listeners.values():
            _hang_up(listener)
            listener.close()
        self.cut()

    def _accept(self, port):
        with suppress(OSError):
            while True:
                client, _ = self._listeners[port].accept()
                Thread(target=self._serve, args=(client, port), daemon=True).start()

    def _serve(self, client, port):
        self._clients.add(client)
        with suppress(OSError), client, socket.create_connection((LOOPBACK, port)) as broker:
            for end in (client, broker):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            (answering := Thread(target=self._pass_answers, args=(broker, client), daemon=True)).start()
            with suppress(OSError):
                self._pass_requests(client, broker, port)
            _hang_up(broker)
            answering.join()
        self._clients.discard(client)

    def _pass_requests(self, client, broker, port):
        for request in (requests := _frames(client)):
            with self._lock:
                api, holding, cut = self._wanted or (None, b"", False)
                if is_wanted := int.from_bytes(request[4:6]) == api and holding in request:
                    self._wanted = None
            if is_wanted:
                self.withheld.append((port, request))
                for _ in () if cut else requests:  # nothing overtakes it on its own connection
                    pass
                return
            time.sleep(self.delay)
            broker.sendall(request)

    def _pass_answers(self, broker, client):
        with suppress(OSError):
            for answer in _frames(broker):
                for real, own in self._ports.items():
                    answer = answer.replace(_address(real), _address(own))
                client.sendall(answer)
        _hang_up(client)


def _frames(connection):
    """Kafka's requests or answers, each with the size that it starts with."""
    with connection.makefile("rb") as stream:
        while len(size := stream.read(4)) == 4:
            if len(body := stream.read(int.from_bytes(size))) == int.from_bytes(size):
                yield size + body


def _address(port):
    return LOOPBACK.encode() + port.to_bytes(4)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
