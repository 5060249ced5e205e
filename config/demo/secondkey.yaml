roles: [moderators, editors, managers, finance]
users:
  - username: demo
    name: Demo Reviewer
    email: demo@example.com
    admin: true
    roles: [reviewers, moderators, editors, managers, finance, marketplace-admins]
  - {username: nina, email: nina@example.com}
  - {username: theo, email: theo@example.com}
  - {username: sam, name: Sam from Support, email: sam@example.com}
agents:
  - {name: support-bot, owner: demo, description: The demo's sample agent. It refunds nothing real.}
  - {name: ops-bot, owner: demo, description: Appears in the sample history.}
  - {name: risk-scorer, owner: demo, idempotent: true, runs: {python: "config.demo.functions:score_risk"}}
  - {name: writer, owner: demo, idempotent: true, runs: {python: "config.demo.functions:write"}}
  - {name: invoice-reader, owner: demo, idempotent: true, runs: {python: "config.demo.functions:read_invoice"}}
  - {name: publisher, owner: demo, runs: {python: "config.demo.functions:publish"}}
tools:
  - name: refund
    summary: Refund {{amount}} {{currency}} to {{customer}} on order {{order_id}}
    identity: [order_id]
    facts:
      order: {python: "config.demo.functions:order", watch: [status, refunded]}
    schema:
      type: object
      required: [order_id, customer, amount, currency]
      properties:
        order_id: {type: string}
        customer: {type: string}
        amount: {type: number, exclusiveMinimum: 0}
        currency: {enum: [EUR, GBP, USD]}
  - {name: send_email, summary: "Email {{to}}: {{subject}}"}
  - {name: place_order, runs: {python: "config.demo.functions:place_order"}}
  - {name: open_invoices, idempotent: true, runs: {python: "config.demo.functions:open_invoices"}}
  - {name: transfer, runs: {python: "config.demo.functions:transfer"}}
policy:
  rules:
    - name: huge-refunds
      tools: [refund]
      when: args.amount > 10000
      effect: deny
      reason: Finance pays these by bank transfer.
    - name: more-than-was-paid
      tools: [refund]
      when: args.amount > facts.order.paid - facts.order.refunded
      effect: deny
      reason: A refund cannot exceed what was paid.
    - name: small-refunds
      tools: [refund]
      when: args.amount > 0 && args.amount <= 20 && args.currency == "EUR"
      effect: allow
      budget: {sum: args.amount, limit: 50, per: 1d, by: args.customer}
    - name: large-refunds
      tools: [refund]
      when: args.amount > 500
      effect: review
      approvers: {managers: 1}
    - {name: emails, tools: [send_email], effect: review, timeout: 8h}
    - {name: deletions, tools: ["delete_*"], effect: review, undo: 10s}
    - {name: refunds, tools: [refund], effect: review, urgent: true}
  tests:
    - {tool: refund, arguments: {amount: 120, currency: EUR, customer: Mara}, expect: review, rule: refunds}
    - tool: refund
      arguments: {amount: 120, currency: EUR, customer: Mara}
      facts: {order: {paid: 120.00, refunded: 60}}
      expect: deny
    - {tool: refund, arguments: {amount: 900, currency: EUR, customer: Mara}, expect: review, rule: large-refunds}
databases: {default: "env:SECONDKEY_DEMO_BUDGETS"}
workflows:
  - {file: workflows/moderate_post.yaml, owner: demo}
  - {file: workflows/purchase.yaml, owner: demo}
  - {file: workflows/publish_document.yaml, owner: demo}
  - {file: workflows/pay_invoice.yaml, owner: demo}
  - file: workflows/invoices.yaml
    owner: demo
    schedule: {cron: "0 9 * * MON-FRI", timezone: Europe/Berlin, overlap: skip}
