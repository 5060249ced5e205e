"""The changes that an agent made in τ-bench's recorded airline conversations, and the records at the time.

τ-bench is by Yao, Shinn, Razavi and Narasimhan (2024): github.com/sierra-research/tau-bench, MIT licence.
"""

import json
from itertools import pairwise
from typing import NamedTuple

CONVERSATIONS = "historical_trajectories/gpt-4o-airline.json"
DATA = "tau_bench/envs/airline/data"
WRITES = ("book_", "cancel_", "update_", "send_")


class Change(NamedTuple):
    tool: str
    arguments: dict
    is_right: bool  # It is among the actions that τ-bench's authors annotated for its task.
    reservations: dict  # Those that the conversation had changed by then.


def changes(checkout):
    """Calls that only read, and calls that the airline refused, are left out."""
    for conversation in json.loads((checkout / CONVERSATIONS).read_bytes()):
        annotated = [
            (each["name"], _comparable(each["kwargs"])) for each in conversation["info"]["task"]["actions"]
        ]
        messages, changed = conversation["traj"], {}
        for message, answer in pairwise(messages):
            call = (message.get("tool_calls") or [{}])[0].get("function")
            if not (call and call["name"].startswith(WRITES)) or answer["content"].startswith("Error"):
                continue
            arguments = json.loads(call["arguments"])
            yield Change(
                call["name"], arguments, (call["name"], _comparable(arguments)) in annotated, changed
            )
            if "reservation" in call["name"]:
                reservation = json.loads(answer["content"])
                changed = changed | {reservation["reservation_id"]: reservation}


def _comparable(arguments):
    """A flight is compared by its number and date alone."""
    flights = [(each["flight_number"], each["date"]) for each in arguments.get("flights", [])]
    return arguments | {"flights": flights}


class Airline:
    """Answers as the airline's own system would, just before a change."""

    def __init__(self, checkout):
        self.users, self.reservations, self.flights = (
            json.loads((checkout / DATA / f"{name}.json").read_bytes())
            for name in ("users", "reservations", "flights")
        )

    def records_before(self, change):
        """By path."""
        routes = {
            number: {end: each[end] for end in ("origin", "destination")}
            for number, each in self.flights.items()
        }
        records, user = {"routes": routes}, change.arguments.get("user_id")
        if number := change.arguments.get("reservation_id"):
            reservation = change.reservations.get(number) or self.reservations[number]
            legs = [leg | {"status": self._status(leg)} for leg in reservation["flights"]]
            records[f"reservations/{number}"], user = reservation | {"flights": legs}, reservation["user_id"]
        return records | {f"users/{user}": self.users[user]}

    def _status(self, leg):
        return self.flights[leg["flight_number"]]["dates"][leg["date"]]["status"]
