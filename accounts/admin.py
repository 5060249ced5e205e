from typing import Any

from allauth.account.models import EmailAddress
from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount, SocialApp, SocialToken
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.auth.models import Group
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html

from accounts import belongings, invitations, keys, people, roles
from accounts.callers import SignedInRequest
from accounts.forms import AgentKeyForm, PersonForm
from accounts.models import BUILT_IN_ROLES, Agent, Key, Role, User
from accounts.sign_in import passwords, second_factor
from accounts.views import new_key
from audit import trail
from audit.modeladmin import AuditedAdmin
from core import names
from core.errors import Conflict
from core.pages import ReadOnlyAdmin, page
from core.templatetags.payloads import moment

for model in (Group, Authenticator, EmailAddress, SocialAccount, SocialApp, SocialToken):
    admin.site.unregister(model)  # Their forms could change who can sign in without an audit event.


@admin.register(User)
class PersonAdmin(AuditedAdmin):
    form = PersonForm
    save_with = staticmethod(people.save)
    list_display = ["username", "name", "email", "role_list", "is_superuser", "is_auditor", "is_active"]
    list_filter = ["groups", "is_superuser", "is_auditor", "is_active", "is_outsider"]
    search_fields = ["username", "name", "email"]
    actions = ["invite", "unlock", "remove_second_factor"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).prefetch_related("groups")

    def get_search_results(self, request: HttpRequest, everyone: Any, term: str) -> tuple[Any, bool]:
        if not (words := names.fold(term).split()):
            return everyone, False
        rows = everyone.values_list("pk", *self.search_fields)
        texts = {pk: names.fold(" ".join(fields)) for pk, *fields in rows}
        return everyone.filter(pk__in=[pk for pk in texts if all(w in texts[pk] for w in words)]), False

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["owned"] if obj else []

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        owned, editable = self.get_readonly_fields(request, obj), PersonForm.Meta.fields
        return [*editable, *owned] if not obj or obj.is_active else [*owned, *editable]

    @admin.display(description="What they own")
    def owned(self, person: User) -> str:
        context = {"person": person, "belongings": belongings.of(person)}
        return render_to_string("accounts/belongings.html", context)

    @admin.display(description="Roles")
    def role_list(self, person: User) -> str:
        return ", ".join(person.roles)

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        if not change:
            obj.set_unusable_password()
        super().save_model(request, obj, form, change)

    def response_add(self, request: SignedInRequest, obj: User, *args: Any) -> HttpResponse:
        if "_popup" in request.POST or not obj.is_active:
            return super().response_add(request, obj)
        return self.invite(request, [obj])

    def response_change(self, request: HttpRequest, obj: User) -> HttpResponse:
        if obj.is_active or "_popup" in request.POST or not belongings.of(obj):
            return super().response_change(request, obj)
        said = f"{obj} is inactive, and signed out. What they own is listed below: hand it over, or end it."
        self.message_user(request, said, messages.WARNING)
        return redirect(request.path)

    @admin.action(description="Send a link to set a password", permissions=["change"])
    def invite(self, request: SignedInRequest, chosen: Any) -> HttpResponse:
        links = []
        for person in chosen:
            try:
                links.append((person, invitations.invite(person, actor=request.user.actor)))
            except Conflict as refusal:
                self.message_user(request, refusal.detail, messages.WARNING)
        if not links:
            return redirect("admin:accounts_user_changelist")
        sends_mail = settings.EMAIL_BACKEND != "notifications.mailfiles.EmailBackend"
        return page(
            request, "accounts/invitations.html", title="Invitations", links=links, sends_mail=sends_mail
        )

    @admin.action(description="Unlock after failed sign-ins", permissions=["change"])
    def unlock(self, request: SignedInRequest, chosen: QuerySet[User]) -> None:
        for person in chosen:
            passwords.unlock(person)
            trail.record("person.unlocked", person, actor=request.user.actor)
        self.message_user(request, "They can try again now.")

    @admin.action(description="Remove the second factor", permissions=["change"])
    def remove_second_factor(self, request: SignedInRequest, chosen: QuerySet[User]) -> None:
        for person in chosen:
            second_factor.remove(person, actor=request.user.actor)
        self.message_user(request, "Removed. They can set up a new one.")


@admin.register(Role)
class RoleAdmin(AuditedAdmin):
    save_with = staticmethod(roles.save)
    list_display = ["name", "holders"]
    search_fields = ["name", "former_names__name"]

    def get_fields(self, request: HttpRequest, obj: Role | None = None) -> list[str]:
        return ["name", "holders", *(["former_names"] if obj and obj.former_names.exists() else [])]

    def get_readonly_fields(self, request: HttpRequest, obj: Role | None = None) -> list[str]:
        is_built_in = obj and Role.objects.filter(pk=obj.pk, name__in=BUILT_IN_ROLES).exists()
        return ["holders", "former_names", *(["name"] if is_built_in else [])]

    def get_form(self, request: HttpRequest, obj: Role | None = None, **kwargs: Any) -> Any:
        kept = "If you rename it, whatever uses the old name keeps working, and keeps its approvers."
        return super().get_form(request, obj, help_texts={"name": kept} if obj else {}, **kwargs)

    @admin.display(description="Former names")
    def former_names(self, role: Role) -> str:
        return ", ".join(map(str, role.former_names.all()))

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

    list_display = ["__str__", "holder", "label", "created", "last_used", "status"]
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
            return new_key(request, form.cleaned_data.pop("agent"), **form.cleaned_data)
        return page(
            request, "pages/form.html", title="New key for an agent", form=form, submit="Make the key"
        )

    def holder(self, key: Key) -> str:
        return f"{key.holder} ({key.holder.actor.kind})"

    def created(self, key: Key) -> str:
        return moment(key.created_at)

    def status(self, key: Key) -> str:
        if key.revoked_at:
            return format_html("Revoked {}", moment(key.revoked_at))
        if key.expires_at:
            return format_html("{} {}", "Expired" if key.has_expired else "Expires", moment(key.expires_at))
        return "Active"

    @admin.display(ordering="last_used_at")
    def last_used(self, key: Key) -> str:
        return moment(key.last_used_at) if key.last_used_at else "Never"

    @admin.action(description="Revoke the selected keys", permissions=["add"])
    def revoke(self, request: SignedInRequest, selected: QuerySet[Key]) -> None:
        for key in selected:
            keys.revoke(key, actor=request.user.actor)
        self.message_user(request, "Revoked. They no longer work.")
