from reviews.models import Review
from secondkey import feedback
from secondkey.review import Feedback


def feedback_on(review: Review) -> Feedback:
    """The wording lives in the SDK, so that `secondkey.testing` says the same as the server."""
    return feedback.worded(feedback.Facts(*(getattr(review, name) for name in feedback.Facts._fields)))
