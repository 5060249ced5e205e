"""Opening a review with a schema that the SDK derived, and finding one again by its idempotency key."""

from secondkey import flows, protocol
from secondkey.errors import APIError
from secondkey.flows import Flow
from secondkey.review import Options, Review

NOT_EDITABLE = (
    "This call cannot be edited, because the server cannot check an edit against its tool's schema."
)


def propose(tool: str, arguments: dict[str, object], options: Options) -> Flow[Review]:
    """If the server refuses the `edit_schema`, the call can still be approved or rejected, but not edited."""
    try:
        return protocol.announced((yield protocol.propose(tool, arguments, options)))
    except APIError as error:
        if not any(fault["path"].startswith("edit_schema") for fault in error.problem.get("errors", [])):
            raise
        protocol.logger.warning(
            "Calls to %s cannot be edited. The server refused its schema: %s", tool, error
        )
    locked: Options = {**options, "edit_schema": {}, "editable": False}
    if options.get("editable") is not False:
        locked["instructions"] = f"{options.get('instructions') or ''}\n\n{NOT_EDITABLE}".strip()
    return protocol.announced((yield protocol.propose(tool, arguments, locked)))


def find(key: str) -> Flow[Review | None]:
    return next(iter((yield from flows.listed(idempotency_key=key))), None)


def holder_of_key(error: APIError, options: Options) -> Flow[Review]:
    """The review that an `idempotency_key_reused` error is about. Any other error is raised again."""
    if error.code == "idempotency_key_reused" and (earlier := (yield from find(options["idempotency_key"]))):
        return earlier
    raise error


def has_requester(review: Review, options: Options) -> bool:
    return (review.data["on_behalf_of"] or "") == (options.get("on_behalf_of") or "")
