"""Two HTTP endpoints to set beside `dubio serve`, on the same server and Kafka settings.

`recording` only writes each request to Kafka and waits. `boosted` is FastAPI calling LightGBM for each
request, with the same Redis reads. It is spared the work of deriving features from what it reads.
"""

import asyncio
import sys
from pathlib import Path
from threading import Thread

import lightgbm
import numpy as np
import uvicorn
from fastapi import FastAPI, Request
from pydantic import BaseModel
from redis import Redis

from dubio.infra.kafka import clients
from dubio.infra.runtime import collect_seldom, switch_quickly
from dubio.infra.settings import Settings
from dubio.models.data.normalisation import category
from dubio.models.storage import load_bundle
from dubio.stream.profiles.engine import profiles_of


class Log:
    def __init__(self, settings):
        self._producer = clients.producer(settings, {"linger.ms": 0})
        self._topic = settings.prefix + "transactions"
        Thread(target=self._poll, daemon=True).start()

    async def write(self, key, value):
        loop = asyncio.get_running_loop()
        written = loop.create_future()
        self._producer.produce(
            self._topic,
            value,
            key,
            on_delivery=lambda error, _: loop.call_soon_threadsafe(written.set_result, error),
        )
        assert await written is None

    def _poll(self):
        while True:
            self._producer.poll(0.1)


def recording(settings):
    log = Log(settings)

    async def app(scope, receive, send):
        body = (await receive())["body"]
        await log.write(body[:32], body)
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]})
        await send({"type": "http.response.body", "body": b"{}"})

    return app


class Payment(BaseModel):
    transaction_id: str
    timestamp: str
    amount: float
    card_id: str | None = None
    merchant_id: str | None = None
    features: dict[str, float | str | None] = {}


class Verdict(BaseModel):
    transaction_id: str
    action: str
    fraud_probability: float


def boosted(settings, model, trees):
    contract, booster = load_bundle(Path(model)).contract, lightgbm.Booster(model_file=trees)
    profiles, schema, derived = profiles_of(contract), contract.schema, [np.nan] * len(contract.derived)
    codes = [{name: code for code, name in enumerate(names)} for names in booster.pandas_categorical or ()]
    tables = [(name, one.entity) for name, one in profiles.traffic.items()]
    tables += [
        (name, entity) for one in profiles.outcomes for name in one.tables for entity in (one.entity, ())
    ]
    log, redis, app = Log(settings), Redis.from_url(settings.redis), FastAPI()

    @app.post("/v1/decisions")
    async def decide(payment: Payment, request: Request) -> Verdict:
        values = payment.features | {"card_id": payment.card_id, "merchant_id": payment.merchant_id}
        keys = (
            f"{name}:" + "\x1f".join((category(values.get(c)) or "").lower() for c in of)
            for name, of in tables
        )
        redis.mget([f"{settings.prefix}dubio:1:{key}" for key in (payment.transaction_id, *keys)])
        known = (own.get(values.get(name)) for name, own in zip(schema.categorical, codes, strict=True))
        row = np.array([[*map(values.get, schema.numeric), *derived, *known]], float)
        probability = booster.predict(row, num_threads=1)[0]
        await log.write(payment.transaction_id.encode(), await request.body())
        action = "decline" if probability > 0.5 else "approve"
        return Verdict(transaction_id=payment.transaction_id, action=action, fraud_probability=probability)

    return app


if __name__ == "__main__":
    kind, port, bootstrap, redis_url, prefix, *more = sys.argv[1:]
    endpoint = {"recording": recording, "boosted": boosted}[kind](
        Settings(bootstrap=bootstrap, redis=redis_url, prefix=prefix), *more
    )
    collect_seldom()
    switch_quickly()
    uvicorn.run(endpoint, port=int(port), log_level="error", lifespan="off", timeout_keep_alive=600)
