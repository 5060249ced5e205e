from reviews.models.parts import EarlierFacts, Edit, Message, Pass, Seat, Vote
from reviews.models.policy import Grant, PolicyVersion, Spend, Stop
from reviews.models.review import Review
from reviews.models.search import SearchProgress, SearchText
from reviews.models.states import Execution, Kind, OnTimeout, State, VoidReason

__all__ = [
    "EarlierFacts",
    "Edit",
    "Execution",
    "Grant",
    "Kind",
    "Message",
    "OnTimeout",
    "Pass",
    "PolicyVersion",
    "Review",
    "SearchProgress",
    "SearchText",
    "Seat",
    "Spend",
    "State",
    "Stop",
    "VoidReason",
    "Vote",
]
