"""The driver of the stock Python client. The Go package wire says what it does."""

import collections
import itertools
import json
import os
import sys
import threading
import time
from typing import Any

from rocketmq import (
    ClientConfiguration,
    ConsumeResult,
    Credentials,
    FilterExpression,
    Message,
    MessageListener,
    Producer,
    PushConsumer,
    SimpleConsumer,
    TransactionChecker,
    TransactionResolution,
)
from rocketmq.grpc_protocol import FilterType

Json = dict[str, Any]

clients: dict[str, Any] = {}
deliveries: dict[int, Message] = {}
refs = itertools.count(1)
printing = threading.Lock()


def say(answer: Json) -> None:
    with printing:
        print(json.dumps(answer), flush=True)


def describe(message: Message) -> Json:
    return {
        "topic": message.topic,
        "body": message.body.decode(),
        "tag": message.tag,
        "keys": sorted(message.keys),
        "properties": dict(message.properties),
        "messageGroup": message.message_group,
        "id": message.message_id,
        "attempt": message.delivery_attempt,
    }


class Checker(TransactionChecker):
    def check(self, message: Message) -> Any:
        commit = message.properties.get("verdict") == "commit"
        return TransactionResolution.COMMIT if commit else TransactionResolution.ROLLBACK


class Listener(MessageListener):
    def __init__(self, name: str) -> None:
        self.name = name
        self.calls: collections.Counter[str] = collections.Counter()

    def consume(self, message: Message) -> ConsumeResult:
        say({"client": self.name, "messages": [describe(message)]})
        self.calls[message.message_id] += 1
        time.sleep(int(message.properties.get("sleep", 0)))
        fails = self.calls[message.message_id] <= int(message.properties.get("failures", 0))
        return ConsumeResult.FAILURE if fails else ConsumeResult.SUCCESS


def new_client(request: Json) -> Any:
    credentials = Credentials(os.getenv("ACCESS_KEY", ""), os.getenv("SECRET_KEY", ""))
    config, tls = ClientConfiguration(os.environ["ENDPOINT"], credentials), "TLS" in os.environ
    if request["op"] == "produce":
        return Producer(config, [request["topic"]], checker=Checker(), tls_enable=tls)
    filters = {request["topic"]: FilterExpression(request["filter"], FilterType.SQL if request["sql"] else FilterType.TAG)}
    if request["op"] == "subscribe":
        return SimpleConsumer(config, request["group"], filters, await_duration=1, tls_enable=tls)
    return PushConsumer(config, request["group"], Listener(request["client"]), filters, tls_enable=tls)


def send(producer: Producer, request: Json) -> Json:
    message = Message()
    message.topic, message.body = request["topic"], request["body"].encode()
    for key in request.get("keys", []):
        message.keys = key
    for name, value in request.get("properties", {}).items():
        message.add_property(name, value)
    if request["tag"]:
        message.tag = request["tag"]
    if request["messageGroup"]:
        message.message_group = request["messageGroup"]
    if request["deliverAt"]:
        message.delivery_timestamp = request["deliverAt"] // 1000
    transaction = producer.begin_transaction() if request["transaction"] else None
    receipt = producer.send(message, transaction)
    if request["transaction"] in ("commit", "rollback"):
        getattr(transaction, request["transaction"])()
    return {"id": receipt.message_id, "handle": receipt.recall_handle}


def receive(consumer: SimpleConsumer, invisible: int) -> Json:
    messages = []
    for message in consumer.receive(32, invisible) or []:
        ref = next(refs)
        deliveries[ref] = message
        messages.append(describe(message) | {"ref": ref})
    return {"messages": messages}


def serve(request: Json) -> Json:
    op, client = request["op"], clients.get(request["client"])
    if client is None:
        clients[request["client"]] = client = new_client(request)
        client.startup()
    elif op == "send":
        return send(client, request)
    elif op == "recall":
        return {"id": client.recall_message(request["topic"], request["handle"])}
    elif op == "receive":
        return receive(client, request["invisible"])
    elif op == "ack":
        client.ack(deliveries[request["ref"]])
    elif op == "postpone":
        client.change_invisible_duration(deliveries[request["ref"]], request["invisible"])
    else:
        client.shutdown()
    return {}


def answer(request: Json) -> None:
    try:
        result = serve(request)
    except Exception as error:  # noqa: BLE001 - the test decides what a failure means
        result = {"error": repr(error)}
    say(result | {"number": request["number"]})


for line in sys.stdin:
    threading.Thread(target=answer, args=(json.loads(line),), daemon=True).start()
