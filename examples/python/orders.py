"""Sends a message over gRPC, receives it by its tag, and acknowledges it."""

import os

from rocketmq import ClientConfiguration, Credentials, FilterExpression, Message, Producer, SimpleConsumer

config = ClientConfiguration(os.getenv("ENDPOINT", "127.0.0.1:8081"), Credentials())

producer = Producer(config, ["python-orders"])
producer.startup()
message = Message()
message.topic, message.tag, message.body = "python-orders", "paid", b"order paid"
producer.send(message)
producer.shutdown()

consumer = SimpleConsumer(config, "python-billing", {"python-orders": FilterExpression("paid")})
consumer.startup()
for received in consumer.receive(max_message_num=16, invisible_duration=30):
    print("received:", received.body.decode())
    consumer.ack(received)
consumer.shutdown()
