users:
  - {username: demo, name: Demo Reviewer, email: demo@example.com, admin: true, roles: [reviewers]}
  - {username: sam, name: Sam from Support, email: sam@example.com}
agents:
  - {name: support-bot, owner: demo, description: The demo's sample agent. It refunds nothing real.}
