REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["accounts.authentication.KeyAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["accounts.auditors.MayCall"],
    "DEFAULT_PARSER_CLASSES": ["core.api.formats.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["core.api.formats.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "core.api.formats.AssumeJSON",
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "core.api.paging.NewestFirst",
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "core.api.schema.Schema",
    "EXCEPTION_HANDLER": "core.api.problems.handle",
}

SPECTACULAR_SETTINGS = {
    "TITLE": "Secondkey",
    "DESCRIPTION": "An agent proposes an action, a person decides, and the agent claims and runs it once.",
    "VERSION": "1",
    "TAGS": [
        {"name": name}
        for name in [
            "reviews",
            "workflows",
            "runs",
            "attachments",
            "observations",
            "grants",
            "stops",
            "marketplace",
        ]
    ],
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "COMPONENT_SPLIT_PATCH": False,  # The one PATCH has a required field.
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
    "PREPROCESSING_HOOKS": ["core.api.schema.without_trailing_slashes"],
    "POSTPROCESSING_HOOKS": [],
}
