from django.apps import AppConfig
from django.db.models.signals import post_migrate


class ReviewsConfig(AppConfig):
    name = "reviews"
    verbose_name = "Inbox"

    def ready(self) -> None:
        # These register themselves with the subjects, the outbox, the sweep and the workers.
        from reviews import agent_subjects, belongings, notices, result_subject  # noqa: F401
        from reviews.search import index, trigrams  # noqa: F401
        from reviews.services import dispatch, locking, team  # noqa: F401

        post_migrate.connect(trigrams.install, sender=self)
