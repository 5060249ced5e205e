from typing import Any

from django.contrib import admin
from django.contrib.auth.models import Group
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html

from accounts import invitations, keys, people
from accounts.forms import AgentKeyForm, PersonForm
from accounts.models import Agent, Key, Role, User
from accounts.requests import SignedInRequest
from accounts.views import new_key
from audit.modeladmin import AuditedAdmin
from core.pages import ReadOnlyAdmin, page
from core.templatetags.payloads import moment

admin.site.unregister(Group)


@admin.register(User)
class PersonAdmin(AuditedAdmin):
    form = PersonForm
    save_with = staticmethod(people.save)
    list_display = ["username", "name", "email", "role_list", "is_superuser", "is_active"]
    list_filter = ["groups", "is_superuser", "is_active", "is_outsider"]
    search_fields = ["username", "name", "email"]
    actions = ["invite"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).prefetch_related("groups")

    @admin.display(description="Roles")
    def role_list(self, person: User) -> str:
        return ", ".join(person.roles)

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        if not change:
            obj.set_unusable_password()
        super().save_model(request, obj, form, change)

    def response_add(self, request: SignedInRequest, obj: User, *args: Any) -> HttpResponse:
        return super().response_add(request, obj) if "_popup" in request.POST else self.invite(request, [obj])

    @admin.action(description="Make a link to set a password", permissions=["change"])
    def invite(self, request: SignedInRequest, chosen: Any) -> HttpResponse:
        links = [(person, invitations.invite(person, actor=request.user.actor)) for person in chosen]
        return page(request, "accounts/invitations.html", title="Invitation links", links=links)


@admin.register(Role)
class RoleAdmin(AuditedAdmin):
    fields = ["name", "holders"]
    readonly_fields = ["holders"]
    list_display = ["name", "holders"]
    search_fields = ["name"]

    def holders(self, role: Role) -> str:
        holders = User.objects.filter(groups=role.pk, is_active=True) if role.pk else []
        return ", ".join(map(str, holders)) or "Nobody yet. Give it to someone under People."


class AgentAdmin(AuditedAdmin):
    """The tools app adds how an agent is called, and registers it."""

    fields = ["name", "description", "owner", "is_active"]
    list_select_related = ["owner"]
    search_fields = ["name", "description"]

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"owner": request.user.pk}

    def response_add(self, request: SignedInRequest, obj: Agent, *args: Any) -> HttpResponse:
        return super().response_add(request, obj) if obj.runs else new_key(request, obj)

    @admin.display(description="Keys")
    def its_keys(self, agent: Agent) -> str:
        return format_html(
            '<a class="sk-link" href="{0}?agent__id__exact={1}">List</a> · '
            '<a class="sk-link" href="{0}add/?agent={1}">New key</a>',
            reverse("admin:accounts_key_changelist"),
            agent.pk,
        )


@admin.register(Key)
class KeyAdmin(ReadOnlyAdmin):
    """An administrator can revoke any key, but makes only agents' keys: a person's key can vote."""

    list_display = ["__str__", "holder", "label", "created", "status"]
    list_display_links = None
    list_filter = ["agent"]
    list_select_related = ["agent", "user"]
    search_fields = ["hint", "label", "agent__name", "user__username"]
    fields = ["hint", "holder", "label", "created", "status"]
    actions = ["revoke"]

    def has_add_permission(self, request: Any) -> bool:
        return request.user.is_superuser

    def add_view(self, request: SignedInRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = AgentKeyForm(request.POST or None, initial={"agent": request.GET.get("agent")})
        if form.is_valid():
            return new_key(request, form.cleaned_data["agent"], label=form.cleaned_data["label"])
        return page(
            request, "pages/form.html", title="New key for an agent", form=form, submit="Make the key"
        )

    def holder(self, key: Key) -> str:
        return f"{key.holder} ({key.holder.actor.kind})"

    def created(self, key: Key) -> str:
        return moment(key.created_at)

    def status(self, key: Key) -> str:
        return format_html("Revoked {}", moment(key.revoked_at)) if key.revoked_at else "Active"

    @admin.action(description="Revoke the selected keys", permissions=["add"])
    def revoke(self, request: SignedInRequest, selected: QuerySet[Key]) -> None:
        for key in selected:
            keys.revoke(key, actor=request.user.actor)
        self.message_user(request, "Revoked. They no longer work.")
