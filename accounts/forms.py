from datetime import UTC, datetime, time
from typing import Any
from uuid import uuid4
from zoneinfo import available_timezones

from django import forms
from django.contrib.auth import forms as auth_forms

from accounts import people
from accounts.models import Agent, Role, User
from core import durations


class SignInForm(auth_forms.AuthenticationForm):
    """Unlike the admin's own form, this admits a person with no role."""

    error_messages = auth_forms.AuthenticationForm.error_messages | {
        "invalid_login": "That username and password do not match."
    }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["username"].label = "Username or email"

    def clean_username(self) -> str:
        # Failures are counted by what this returns, so each spelling of a person shares one lockout.
        typed = self.cleaned_data["username"]
        person = User.objects.signing_in_as(typed)
        return person.username if person else typed


class ForgottenForm(forms.Form):
    name = forms.CharField(label="Username or email", max_length=254)


class FirstAdministratorForm(auth_forms.BaseUserCreationForm):
    class Meta:
        model = User
        fields = ["username", "email"]


class PersonForm(forms.ModelForm):
    groups = forms.ModelMultipleChoiceField(
        Role.objects.all(),
        label="Roles",
        required=False,
        widget=forms.CheckboxSelectMultiple(attrs={"class": "sk-choices"}),
        help_text="A role lets this person decide the reviews that are routed to it.",
    )

    class Meta:
        model = User
        fields = [
            "username",
            "name",
            "email",
            "groups",
            "is_superuser",
            "is_auditor",
            "is_active",
            "is_outsider",
            "away_until",
            "deputy",
        ]

    def clean_deputy(self) -> User | None:
        deputy = self.cleaned_data["deputy"]
        if deputy and "deputy" in self.changed_data and not deputy.can_stand_in_for(self.instance):
            raise forms.ValidationError("Name another active person, who is no auditor or outside submitter.")
        return deputy

    def clean(self) -> None:
        super().clean()
        deputy, is_changed = (
            self.cleaned_data.get("deputy"),
            {"deputy", "away_until"} & set(self.changed_data),
        )
        if is_changed and self.cleaned_data.get("away_until") and deputy and deputy.is_away:
            self.add_error("deputy", people.deputy_is_away(deputy))
        if self.cleaned_data.get("is_outsider") and any(
            map(self.cleaned_data.get, ["groups", "is_superuser", "is_auditor"])
        ):
            self.add_error(
                "is_outsider", "If you know who this is, untick “Outside submitter” to give a role."
            )
        stays = self.cleaned_data.get("is_superuser") and self.cleaned_data.get("is_active")
        others = User.objects.filter(is_superuser=True, is_active=True).exclude(pk=self.instance.pk)
        if self.instance.is_superuser and not stays and not others.exists():
            field = "is_active" if self.cleaned_data.get("is_superuser") else "is_superuser"
            self.add_error(field, "This is the last administrator. Make another one first.")


class AwayForm(forms.Form):
    back_on = forms.DateField(
        required=False, widget=forms.DateInput({"type": "date"}), help_text="Leave it empty if you are here."
    )
    deputy = forms.ModelChoiceField(
        User.objects.filter(is_active=True, is_outsider=False, is_auditor=False),
        required=False,
        empty_label="Nobody",
        help_text="Until then they get your reviews, and decide them in their own name.",
    )

    def __init__(self, person: User, data: Any = None) -> None:
        back_on = person.away_until if person.is_away else None
        super().__init__(data, initial={"back_on": back_on, "deputy": person.deputy}, label_suffix="")
        field: Any = self.fields["deputy"]
        field.queryset = field.queryset.exclude(pk=person.pk)
        field.label_from_instance = lambda each: each.long_name + (", who is away" if each.is_away else "")

    def until(self) -> datetime | None:
        day = self.cleaned_data["back_on"]
        return day and datetime.combine(day, time.min, UTC)


class NoticesForm(forms.ModelForm):
    wants_digest = forms.TypedChoiceField(
        label="Tell me of new reviews",
        choices=[(False, "At once"), (True, "In an hourly digest")],
        coerce="True".__eq__,
        help_text="Urgent ones always come at once, and a burst is always folded into a digest.",
    )
    time_zone = forms.ChoiceField(
        choices=lambda: [(name, name) for name in sorted(available_timezones())],
        help_text="For emails. Pages follow your browser.",
    )

    class Meta:
        model = User
        fields = ["wants_digest", "time_zone"]


class KeyForm(forms.Form):
    label = forms.CharField(max_length=100, required=False, help_text="Where it is used, such as “laptop”.")
    lifetime = forms.TypedChoiceField(
        label="Expires",
        required=False,
        choices=[("", "Never"), *((f"{days}d", f"In {days} days") for days in (7, 30, 90, 365))],
        coerce=durations.parse,
        empty_value=None,
    )
    # Reloading the page that shows a key sends this form again.
    form_id = forms.UUIDField(required=False, widget=forms.HiddenInput, initial=uuid4)


class AgentKeyForm(KeyForm):
    agent = forms.ModelChoiceField(Agent.objects.filter(is_active=True))
    field_order = ["agent", "label"]
