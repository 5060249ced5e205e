from django.apps import AppConfig


class GatewayConfig(AppConfig):
    name = "gateway"
    verbose_name = "Gateway"

    def ready(self) -> None:
        from gateway import pins, subject  # noqa: F401 (it registers itself)
        from reviews.policy import warnings

        warnings.served_tools.append(pins.schemas)
