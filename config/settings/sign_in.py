from datetime import timedelta

from config import environment as env

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
    "guardian.backends.ObjectPermissionBackend",
]
ANONYMOUS_USER_NAME = None  # Otherwise django-guardian would create an anonymous user.
LOGIN_URL = "admin:login"
CSRF_FAILURE_VIEW = "accounts.sign_in.unsent.stale_token"
LOGIN_REDIRECT_URL = "admin:index"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
]
PASSWORD_RESET_TIMEOUT = 3 * 86400

# Lock out by username. Behind a proxy, an IP address is either shared by everyone or easy to forge.
AXES_LOCKOUT_PARAMETERS = ["username"]
SILENCED_SYSTEM_CHECKS = ["axes.W006"]
AXES_FAILURE_LIMIT = env.number("SECONDKEY_MAX_FAILED_SIGN_INS", 10)
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = AXES_ENABLE_ADMIN = AXES_VERBOSE = False
AXES_LOCKOUT_CALLABLE = "accounts.sign_in.passwords.locked_out"

ACCOUNT_ADAPTER = "accounts.sign_in.adapters.AccountAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_RATE_LIMITS = {"login_failed": "5/5m/key", "login": None}  # Not by address either.
MFA_SUPPORTED_TYPES = ["totp", "recovery_codes"]
MFA_TOTP_ISSUER = "Secondkey"
MFA_TOTP_TOLERANCE = 1
SECONDKEY_REQUIRE_MFA = env.flag("SECONDKEY_REQUIRE_MFA")

SECONDKEY_OIDC_ISSUER = env.url("SECONDKEY_OIDC_ISSUER", ["https", "http"])
SECONDKEY_OIDC_ROLES = env.pairs("SECONDKEY_OIDC_ROLES")
SECONDKEY_OIDC_ADMIN_GROUP = env.text("SECONDKEY_OIDC_ADMIN_GROUP")
SECONDKEY_OIDC_GROUPS_CLAIM = env.text("SECONDKEY_OIDC_GROUPS_CLAIM", "groups")
SECONDKEY_OIDC_TRUST_EMAIL = env.flag("SECONDKEY_OIDC_TRUST_EMAIL")
SOCIALACCOUNT_ADAPTER = "accounts.sign_in.company.CompanyAdapter"
if SECONDKEY_OIDC_ISSUER:
    _scope = env.text("SECONDKEY_OIDC_SCOPE", "openid profile email").split()
    _client = {
        "provider_id": "company",
        "name": "your company",
        "client_id": env.required("SECONDKEY_OIDC_CLIENT_ID"),
        "secret": env.required("SECONDKEY_OIDC_CLIENT_SECRET"),
        "settings": {
            "server_url": SECONDKEY_OIDC_ISSUER.rstrip("/"),
            "oauth_pkce_enabled": True,
            "scope": _scope,
        },
    }
    SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_client]}}
