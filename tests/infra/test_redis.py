"""Redis behind a name that moves from one server to another."""

import socket
from contextlib import ExitStack

from redis import Redis

from dubio.infra.local.ports import LOOPBACK, free_ports
from dubio.infra.local.process import ServerProcess
from dubio.infra.local.recipes import redis_recipe
from dubio.infra.redis import connect
from dubio.infra.settings import Settings
from tests.conftest import wait_until


def test_after_a_failover_writes_reach_the_new_primary(native_programs, tmp_path, monkeypatch):
    old, new = ports = free_ports(2)
    named = [old]  # what the name resolves to: each connection takes the first, and the last stays

    def resolve(host, port, *options, resolve=socket.getaddrinfo):
        if host == "cache.invalid":
            host, port = LOOPBACK, named.pop(0) if named[1:] else named[0]
        return resolve(host, port, *options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    with ExitStack() as stack:
        lock = stack.enter_context((tmp_path / "lock").open("w"))
        for port in ports:
            recipe = redis_recipe(tmp_path / str(port), port, in_container=False)
            stack.callback(ServerProcess(recipe.name, recipe.command, recipe.folder, lock.fileno()).stop)
            wait_until(recipe.answers)
        client = connect(Settings(redis="redis://cache.invalid"))
        write = client.register_script("return redis.call('SET', KEYS[1], ARGV[1])")
        write(["card"], ["before"])

        Redis(LOOPBACK, old).replicaof(LOOPBACK, new)
        named[:] = old, new  # the name follows a moment later
        write(["card"], ["after"])
        assert Redis(LOOPBACK, new).get("card") == b"after"
