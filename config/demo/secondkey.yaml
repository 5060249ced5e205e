roles: [moderators, editors, managers]
users:
  - username: demo
    name: Demo Reviewer
    email: demo@example.com
    admin: true
    roles: [reviewers, moderators, editors, managers]
  - {username: sam, name: Sam from Support, email: sam@example.com}
agents:
  - {name: support-bot, owner: demo, description: The demo's sample agent. It refunds nothing real.}
  - {name: risk-scorer, owner: demo, idempotent: true, runs: {python: "config.demo.functions:score_risk"}}
  - {name: writer, owner: demo, idempotent: true, runs: {python: "config.demo.functions:write"}}
  - {name: publisher, owner: demo, runs: {python: "config.demo.functions:publish"}}
tools:
  - {name: place_order, runs: {python: "config.demo.functions:place_order"}}
databases: {default: "env:SECONDKEY_DEMO_BUDGETS"}
workflows:
  - {file: workflows/moderate_post.yaml, owner: demo}
  - {file: workflows/purchase.yaml, owner: demo}
  - {file: workflows/publish_document.yaml, owner: demo}
