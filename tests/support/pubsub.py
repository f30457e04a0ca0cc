"""Google's own Pub/Sub fake, `pstest`, built with Go and served on loopback."""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.google import forbid_credentials
from tests.support.needs import need

SOURCE = Path(__file__).parent / "pstest"
PROJECT = "test-project"


def _built():
    """Once for each version of its source, whichever process comes first."""
    version = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(SOURCE.iterdir()))).hexdigest()[:12]
    binary = Path(tempfile.gettempdir(), f"pla-pstest-{os.getuid()}", version)
    binary.parent.mkdir(mode=0o700, exist_ok=True)
    with binary.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not binary.exists():
            go = shutil.which("go") or shutil.which("go", path="/usr/local/go/bin")
            need(go, "Go, to build Google's Pub/Sub fake")
            subprocess.run(
                [go, "build", "-buildvcs=false", "-o", binary.with_suffix(".new"), "."], cwd=SOURCE, check=True
            )
            binary.with_suffix(".new").rename(binary)
    return binary


@contextmanager
def pstest():
    """Gives the address. The server ends when its standard input is closed, so it outlives no test run."""
    with subprocess.Popen([_built()], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().strip()


class PubSub:
    def __init__(self, address):
        import grpc
        from google.pubsub_v1 import PublisherClient, SubscriberClient

        self.address, self.channel = address, grpc.insecure_channel(address)
        self.publisher, self.subscriber = (
            client(transport=client.get_transport_class("grpc")(channel=self.channel))
            for client in (PublisherClient, SubscriberClient)
        )

    def topic(self, **subscription):
        """A new topic with one subscription, which takes these settings."""
        return Topic(self, f"t{uuid.uuid4().hex[:10]}", subscription)


class Topic:
    def __init__(self, service, name, settings):
        self._service = service
        self.path, self.subscription = (f"projects/{PROJECT}/{kind}/{name}" for kind in ("topics", "subscriptions"))
        self.config = {"project_id": PROJECT, "subscription_id": name, "topic_id": name}
        """A contract's `dynamic_configs`."""
        service.publisher.create_topic(name=self.path)
        request = {"name": self.subscription, "topic": self.path, "ack_deadline_seconds": 10, **settings}
        service.subscriber.create_subscription(request=request)

    def publish(self, *payloads, **attributes):
        """Bytes as they are, and anything else as JSON. Returns the messages' ids."""
        encoded = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in payloads]
        ids = []
        for start in range(0, len(encoded), 1000):
            messages = [{"data": data, "attributes": attributes} for data in encoded[start : start + 1000]]
            ids += self._service.publisher.publish(topic=self.path, messages=messages).message_ids
        return ids


@pytest.fixture(scope="session")
def pstest_address():
    with pstest() as address:
        yield address


@pytest.fixture
def pubsub(pstest_address, monkeypatch):
    """Processes that the test starts find it too."""
    forbid_credentials(monkeypatch)
    monkeypatch.setenv("PUBSUB_EMULATOR_HOST", pstest_address)
    service = PubSub(pstest_address)
    yield service
    service.channel.close()
