from django.apps import AppConfig


class ReviewsConfig(AppConfig):
    name = "reviews"
    verbose_name = "Inbox"

    def ready(self) -> None:
        # These register themselves with the subjects, the outbox, the sweep and the workers.
        from reviews import agent_subjects, belongings, notices  # noqa: F401
        from reviews.services import dispatch, locking, team  # noqa: F401
