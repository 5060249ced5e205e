from reviews.models.parts import Edit, Message, Seat, Vote
from reviews.models.review import Review
from reviews.models.states import Execution, Kind, State

__all__ = ["Edit", "Execution", "Kind", "Message", "Review", "Seat", "State", "Vote"]
