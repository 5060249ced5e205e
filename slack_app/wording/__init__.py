"""What Slack is shown: posts, and the forms that their buttons open."""
