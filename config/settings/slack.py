from config import environment as env
from config.settings.sign_in import SECONDKEY_REQUIRE_MFA

SECONDKEY_SLACK_BOT_TOKEN = env.text("SECONDKEY_SLACK_BOT_TOKEN")
SECONDKEY_SLACK_SIGNING_SECRET = env.text("SECONDKEY_SLACK_SIGNING_SECRET")
SECONDKEY_SLACK_APP_TOKEN = env.text("SECONDKEY_SLACK_APP_TOKEN")
SECONDKEY_SLACK_API_URL = env.url("SECONDKEY_SLACK_API_URL", ["https", "http"], "https://slack.com/api/")
# A vote in Slack skips the second factor.
SECONDKEY_SLACK_VOTES = env.flag("SECONDKEY_SLACK_VOTES", default=not SECONDKEY_REQUIRE_MFA)
