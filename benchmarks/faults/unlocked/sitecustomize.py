"""Takes the lock on a review's row out of every process, to show that the fault run can fail."""

from django.db.models import QuerySet

locking = QuerySet.select_for_update


def select_for_update(self, **options):
    return self.all() if self.model._meta.label == "reviews.Review" else locking(self, **options)


QuerySet.select_for_update = select_for_update
