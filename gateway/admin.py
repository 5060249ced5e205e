from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.utils.html import format_html
from rest_framework.exceptions import ValidationError
from unfold.widgets import UnfoldAdminTextInputWidget

from audit.modeladmin import AuditedAdmin
from core.fields import DocumentField
from core.variables import ENV_PREFIX
from gateway import pages, pins
from gateway.models import McpServer
from tools.runners.base import Url

ONLY_IN_THE_FILE = "It uses env:, so only the configuration file can change it."


def _reads_environment(url: str, headers: dict[str, str] | None) -> bool:
    return any(value.startswith(ENV_PREFIX) for value in [url, *(headers or {}).values()])


class ServerForm(forms.ModelForm):
    headers = DocumentField(
        as_yaml=True,
        rows=3,
        required=False,
        help_text="Sent with every request, one on each line: Authorization: Bearer abc123",
    )

    class Meta:
        widgets = {
            "url": UnfoldAdminTextInputWidget,
            "agents": forms.CheckboxSelectMultiple({"class": "sk-choices"}),
            "roles": forms.CheckboxSelectMultiple({"class": "sk-choices"}),
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Changing the address next to an env: reference would send that credential somewhere else.
        if _reads_environment(self.instance.url, self.instance.headers):
            for name in ("url", "headers"):
                self.fields[name].disabled, self.fields[name].help_text = True, ONLY_IN_THE_FILE

    def clean_url(self) -> str:
        try:
            url = Url().run_validation(self.cleaned_data["url"])
        except ValidationError:
            raise forms.ValidationError("Expected a URL that starts with http:// or https://.") from None
        return self._plain("url", url, _reads_environment(url, None))

    def clean_headers(self) -> Any:
        headers = self.cleaned_data["headers"]
        is_text = isinstance(headers, dict) and all(isinstance(each, str) for each in headers.values())
        if not (headers is None or is_text):
            raise forms.ValidationError("Write a name, a colon and a value on each line.")
        return self._plain("headers", headers, _reads_environment("", headers))

    def _plain(self, field: str, value: Any, reads_environment: bool) -> Any:
        if reads_environment and not self.fields[field].disabled:
            raise forms.ValidationError("Only the configuration file can use env:.")
        return value


@admin.register(McpServer)
class ServerAdmin(AuditedAdmin):
    form = ServerForm
    fields = ["name", "url", "headers", "agents", "roles", "observe"]
    list_display = ["server", "tools", "who_may_connect"]
    list_display_links = None
    save_with = staticmethod(pins.save)

    def get_urls(self) -> list[URLPattern]:
        overview = self.admin_site.admin_view(pages.server_page)
        return [path("<int:server_id>/", overview, name="gateway_mcpserver_overview"), *super().get_urls()]

    def server(self, server: McpServer) -> str:
        return format_html('<a class="sk-link" href="{}">{}</a>', pages.url_of(server), server.name)

    def tools(self, server: McpServer) -> str:
        if server.offered:
            return format_html('<span class="sk-badge sk-pending">{} to accept</span>', len(server.offered))
        return "Not reached yet" if server.pinned is None else str(len(server.pinned))

    def who_may_connect(self, server: McpServer) -> str:
        return ", ".join([*server.agent_names, *server.role_names]) or "Nobody"

    def changeform_view(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        response = super().changeform_view(request, *args, **kwargs)
        # Only now has the admin's transaction ended, and none may be open during a network call.
        if added := request.META.get("secondkey.added"):
            pages.test_connection(request, added)
        return response

    def response_post_save_add(self, request: HttpRequest, obj: McpServer) -> HttpResponse:
        request.META["secondkey.added"] = obj
        return redirect(pages.url_of(obj))

    def response_post_save_change(self, request: HttpRequest, obj: McpServer) -> HttpResponse:
        return redirect(pages.url_of(obj))
