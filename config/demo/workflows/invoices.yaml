name: invoices
description: Pays each open invoice, waits for the bank's confirmation, and sends one summary.
definition:
  steps:
    - {id: fetch, type: tool, tool_name: open_invoices}
    - {id: pay, type: workflow, workflow: pay_invoice, for_each: "{{fetch.invoices}}", input: "{{item}}"}
    - {id: paid_any, type: conditional, when: pay.succeeded > 0, if_true: bank, if_false: nothing_paid}
    - {id: nothing_paid, type: fail, message: "None of the {{pay.failed}} invoices was paid."}
    - id: bank
      type: wait
      signal: confirmed # In the demo, send it from the run's page.
      timeout_seconds: 86400
    - id: summary
      type: tool
      tool_name: email
      input:
        to: demo@example.com
        subject: "Invoices: {{pay.succeeded}} paid, {{pay.failed}} not"
        body: The bank has confirmed today's transfers.
