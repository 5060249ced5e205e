from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path
from django.utils.html import format_html
from unfold.paginator import InfinitePaginator

from accounts.callers import SignedInRequest
from audit.modeladmin import AuditedAdmin
from core import payloads
from core.display import one_line
from core.pages import ReadOnlyAdmin, number
from core.templatetags.payloads import moment
from workflows import access, masking
from workflows.models import Run, Workflow
from workflows.pages import items, run, workflow
from workflows.pages.forms import AccessForm, DefinitionForm
from workflows.services import definitions


class WorkflowPermissions:
    """Open to administrators, and to whoever owns a workflow or was given a right on one."""

    def has_module_permission(self, request: SignedInRequest) -> bool:
        person = request.user
        return person.is_active and (person.reads_everything or access.named_on(person).exists())

    def has_view_permission(self, request: SignedInRequest, obj: Any = None) -> bool:
        return self.has_module_permission(request)


@admin.register(Workflow)
class WorkflowAdmin(WorkflowPermissions, AuditedAdmin):
    list_display = ["title", "description", "version", "owner", "next_run"]
    list_display_links = None
    list_select_related = ["current", "owner", "schedule"]
    search_fields = ["name", "description"]
    actions = None
    change_form_template = add_form_template = "workflows/editor.html"

    def get_urls(self) -> list[URLPattern]:
        # The page has its own check, since an owner with no role may open it too.
        page = path("<int:workflow_id>/", workflow.workflow_page, name="workflows_workflow_page")
        return [page, *super().get_urls()]

    def get_queryset(self, request: SignedInRequest) -> QuerySet[Workflow]:
        return access.named_on(request.user)

    def has_change_permission(self, request: SignedInRequest, obj: Workflow | None = None) -> bool:
        editable = access.editable_by(request.user)
        return editable.contains(obj) if obj else editable.exists()

    def has_view_or_change_permission(self, request: SignedInRequest, obj: Workflow | None = None) -> bool:
        return self.has_change_permission(request, obj) if obj else self.has_view_permission(request)

    def get_fieldsets(self, request: SignedInRequest, obj: Any = None) -> list[Any]:
        definition = (None, {"fields": ["name", "description", "definition"]})
        grants = [name for name in AccessForm.declared_fields if name not in DefinitionForm.declared_fields]
        who = ("Who may use it", {"fields": ["owner", "restricted", *grants]})
        return [definition, who] if request.user.is_superuser else [definition]

    def get_form(self, request: SignedInRequest, obj: Any = None, **kwargs: Any) -> Any:
        form = super().get_form(
            request, obj, form=AccessForm if request.user.is_superuser else DefinitionForm, **kwargs
        )
        form.author = request.user  # The class is made anew for each request.
        if obj and (wanted := number(request.GET.get("version", ""))):
            form.earlier = get_object_or_404(obj.versions, number=wanted)
        return form

    def get_changeform_initial_data(self, request: SignedInRequest) -> dict[str, Any]:
        return {"owner": request.user.pk}

    def save_model(self, request: SignedInRequest, obj: Workflow, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        person, definition = request.user, form.cleaned_data["definition"]
        source = form.source("definition")
        definitions.save(obj, definition, actor=person.actor, trusted=person.is_superuser, source=source)
        for permission, holders in form.grants().items() if isinstance(form, AccessForm) else ():
            definitions.set_holders(obj, permission, holders, actor=person.actor)

    def response_post_save_add(self, request: SignedInRequest, obj: Workflow) -> HttpResponse:
        return redirect(obj)

    response_post_save_change = response_post_save_add

    @admin.display(description="Name", ordering="name")
    def title(self, workflow: Workflow) -> str:
        return format_html('<a class="sk-link" href="{}">{}</a>', workflow.get_absolute_url(), workflow)

    def version(self, workflow: Any) -> str:
        return workflow.current.label

    def next_run(self, workflow: Workflow) -> str:
        if not hasattr(workflow, "schedule"):
            return ""
        return moment(time) if (time := workflow.schedule.next_run_at) else "Paused"


@admin.register(Run)
class RunAdmin(WorkflowPermissions, ReadOnlyAdmin):
    list_display = ["title", "status", "started_by", "started", "problem"]
    list_filter = ["state", "workflow"]
    list_per_page = 50
    list_select_related = ["agent", "starter"]
    paginator = InfinitePaginator
    search_fields = ["^id", "workflow__name", "=on_behalf_of", "=idempotency_key"]
    search_help_text = "Id, workflow, requester or idempotency key"
    ordering = ["-created_at"]

    def get_urls(self) -> list[URLPattern]:
        # The page has its own check, since a requester with no role may read it too.
        return [
            path("", self.admin_site.admin_view(self.changelist_view), name="workflows_run_changelist"),
            path("<uuid:run_id>/", run.run_page, name="workflows_run_change"),
            path("<uuid:run_id>/steps/<int:step_id>/", items.items_page, name="workflows_run_items"),
            path("<uuid:run_id>/revision/", run.revision, name="workflows_run_revision"),
        ]

    def get_queryset(self, request: SignedInRequest) -> QuerySet[Run]:
        return Run.objects.visible_to(request.user).defer(*payloads.columns(Run, payloads.LARGE))

    @admin.display(description="Run")
    def title(self, run: Run) -> str:
        return f"{run}{' (sub-run)' if run.parent_step_id else ''}"

    def status(self, run: Run) -> str:
        return format_html('<span class="sk-badge sk-{}">{}</span>', run.state, run.get_state_display())

    @admin.display(ordering="created_at")
    def started(self, run: Run) -> str:
        return moment(run.created_at)

    def problem(self, run: Run) -> str:
        return one_line(masking.error_of(run), 90)
