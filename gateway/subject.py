"""A call that arrived at the gateway. It is an agent's call, except for where it goes and who starts it."""

from audit.actors import Actor
from core import exactjson
from gateway.models import servers
from reviews import subjects
from reviews.agent_subjects import ActionSubject
from reviews.models import Review, State
from tools.destinations import Destination

SUBJECT_TYPE = "mcp_server"


@subjects.register_variant(SUBJECT_TYPE)
class GatewaySubject(ActionSubject):
    def destination(self, review: Review) -> Destination:
        """An approval holds for one address, and for the tool as it was described then."""
        name, _, tool = review.tool.partition(".")
        server = servers()[name]
        digest = exactjson.digest([server.destination.digest, (server.pinned or {}).get(tool)])
        return Destination(digest, server.destination.label)

    def handle_ending(self, review: Review, actor: Actor) -> None:
        """No worker takes an approved call. It runs only while a client's request waits for it."""
        if review.state != State.APPROVED:
            super().handle_ending(review, actor)
