"""A subscription that answers from a script, with the service's limits, for what Google's fake never does."""

from collections import deque
from itertools import count

import pytest

from tests.support.google import Faults, forbid_credentials, serving

CONFIG = {"project_id": "p", "subscription_id": "s", "topic_id": "events"}


class Script(Faults):
    def __init__(self):
        super().__init__()
        self.answers = deque()
        """For each pull, a list of (id, payload), or a function that gives one. After them, pulls are empty."""
        self.subscription = {"topic": "projects/p/topics/events", "ack_deadline_seconds": 10}
        self.published = {"seconds": 1_700_000_000}
        self.asked, self.acknowledged, self.deadlines = [], [], []
        self.ack_id_length, self.before_ack, self._numbers = 0, lambda: None, count()

    def get_subscription(self, request, context):
        self.check("get", context)
        return self.subscription

    def pull(self, request, context):
        self.check("pull", context)
        self.asked.append(request.max_messages)
        answer = self.answers.popleft() if self.answers else []
        if callable(answer):
            self.answers.appendleft(answer)
            answer = answer()
        most = min(request.max_messages, 1000)
        if answer[most:]:
            self.answers.appendleft(answer[most:])
        received = [
            {
                "ack_id": f"{name}:{next(self._numbers)}:".ljust(self.ack_id_length, "x"),
                "message": {"message_id": name, "data": data, "publish_time": self.published},
            }
            for name, data in answer[:most]
        ]
        return {"received_messages": received}

    def _ids(self, request, context):
        import grpc

        if type(request).pb(request).ByteSize() > 512_000:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "Request payload size exceeds the limit")
        return [ack_id.partition(":")[0] for ack_id in request.ack_ids]

    def acknowledge(self, request, context):
        self.check("ack", context)
        self.before_ack()
        self.acknowledged += self._ids(request, context)

    def modify_ack_deadline(self, request, context):
        self.deadlines += [(name, request.ack_deadline_seconds) for name in self._ids(request, context)]

    def register(self, server):
        import grpc
        from google import pubsub_v1 as types

        def handler(method, request, response=None):
            def serialize(answer):
                return response.serialize(response(answer)) if response else b""

            return grpc.unary_unary_rpc_method_handler(
                lambda *call: method(*call) or {}, request.deserialize, serialize
            )

        methods = {
            "GetSubscription": handler(self.get_subscription, types.GetSubscriptionRequest, types.Subscription),
            "Pull": handler(self.pull, types.PullRequest, types.PullResponse),
            "Acknowledge": handler(self.acknowledge, types.AcknowledgeRequest),
            "ModifyAckDeadline": handler(self.modify_ack_deadline, types.ModifyAckDeadlineRequest),
        }
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("google.pubsub.v1.Subscriber", methods)])


@pytest.fixture
def script(monkeypatch):
    forbid_credentials(monkeypatch)
    script = Script()
    with serving(script.register) as address:
        monkeypatch.setenv("PUBSUB_EMULATOR_HOST", address)
        yield script
