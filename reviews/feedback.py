from reviews.models import Review
from secondkey import feedback
from secondkey.review import Feedback


def feedback_on(review: Review) -> Feedback:
    """The SDK words it, so that its fake for users' tests says the same."""
    return feedback.worded(feedback.Facts(*(getattr(review, name) for name in feedback.Facts._fields)))
