from reviews.models.parts import Edit, Message, Seat, Vote
from reviews.models.review import Review
from reviews.models.states import Execution, Kind, OnTimeout, State

__all__ = ["Edit", "Execution", "Kind", "Message", "OnTimeout", "Review", "Seat", "State", "Vote"]
