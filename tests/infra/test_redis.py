"""Redis behind a name that moves from one server to another."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack
from dataclasses import replace

from redis import Redis

from dubio.infra.local.ports import LOOPBACK, free_ports
from dubio.infra.local.process import ServerProcess
from dubio.infra.local.recipes import redis_recipe
from dubio.infra.redis import connect
from dubio.infra.settings import Settings
from tests.conftest import wait_until
from tests.deployment import decisions, scorer, send, wait_until_decided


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


def test_a_scorer_that_starts_while_redis_is_loading_waits_for_it(settings, model, tmp_path):
    (port,) = free_ports(1)
    recipe, client = redis_recipe(tmp_path / "redis", port, in_container=False), Redis(LOOPBACK, port)
    slowly = [
        "--appendonly",
        "no",
        "--key-load-delay",
        "100000",
        "--loading-process-events-interval-bytes",
        "1024",
    ]
    settings = replace(settings, redis=f"redis://{LOOPBACK}:{port}")
    with ExitStack() as stack:
        lock = stack.enter_context((tmp_path / "lock").open("w"))
        first = ServerProcess(recipe.name, recipe.command, recipe.folder, lock.fileno())
        stack.callback(first.stop)
        wait_until(recipe.answers)
        client.mset({number: os.urandom(1024) for number in range(2000)})
        client.save()
        first.stop()
        stack.callback(
            ServerProcess(recipe.name, [*recipe.command, *slowly], recipe.folder, lock.fileno()).stop
        )
        wait_until(lambda: client.info()["loading"])

        with scorer(settings, model, stderr=subprocess.PIPE) as scoring:
            assert "Waiting" in next(line for line in scoring.stderr if "loading" in line)
            client.config_set("key-load-delay", 0)
            send(
                settings, ("c", json.dumps({"transaction_id": "t", "timestamp": 1772366400256, "amount": 1}))
            )
            wait_until_decided(settings, scoring)
    assert [decision["transaction_id"] for decision in decisions(settings)] == ["t"]
