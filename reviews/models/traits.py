"""The fixed facts about each kind of review, which queries and templates need as well as services.

Each Subject class declares its own; see reviews.subjects.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Traits:
    is_call: bool = False  # It proposes a call to a tool, so policy judges it.
    needs_a_rule: bool = False  # Policy's default does not apply to it, unless it is from the marketplace.
    is_from_agent: bool = False  # An agent opened it through the API.
    is_answered: bool = False  # One person answers it. There is no action to claim.
    remembers_rejection: bool = False  # After a person rejects it, the same call is refused at once.
    can_be_granted: bool = False
    can_recuse: bool = False  # It can list people who may not vote, in `recused`.
    is_hidden_from_requester: bool = False  # Its arguments are also left out of webhooks.
    needs_its_page: bool = False  # No chat message can show what is decided.
    is_purged: bool = True  # Retention removes its payloads.

    # Pages and notices
    headline: str = "Approval needed"
    notice_template: str = "review_opened"
    source: str = ""  # Who opened it, in a list. Empty means the name of its agent or workflow.
    requester_prefix: str = "for"
    reason_label: str = "Reason"
    reason_reader: str = "requester"  # Empty if the caller is not told.
    offers_usual_reasons: bool = True
    opens_internal_note: bool = False
    ending_labels: Mapping[str, str] = field(default_factory=dict)  # By state, for "... by rita".
    on_expiry: str = "it did not run"
    hidden_events: tuple[str, ...] = ()
    deeds: Mapping[str, str] = field(default_factory=dict)  # By event, for "rita ..." in its history.

    @property
    def reason_hint(self) -> str:
        return (
            f"the {self.reason_reader} reads this" if self.reason_reader else "the caller does not see this"
        )


BY_KIND: dict[str, Traits] = {}


def kinds_where(test: Callable[[Traits], bool]) -> list[str]:
    return [kind for kind, traits in BY_KIND.items() if test(traits)]
