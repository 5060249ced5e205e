from django import template

from accounts.models import User
from reviews import access
from reviews.models import Review

register = template.Library()


@register.filter
def summary_for(review: Review, reader: User) -> str:
    """With its facts, if the reader may read them."""
    return (
        review.private_summary
        if review.private_summary and access.may_read_facts(review, reader)
        else review.summary
    )
