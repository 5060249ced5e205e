name: invoices
description: Pays the open invoices. Policy sends those over 1,000 EUR to finance. Then it waits for the bank.
definition:
  steps:
    - {id: fetch, type: tool, tool_name: open_invoices}
    - id: read
      type: agent
      agent_id: invoice-reader
      for_each: "{{fetch.invoices}}"
      input: {text: "{{item.text}}"}
    - id: pay
      type: tool
      tool_name: transfer
      for_each: "{{read.results}}"
      input: "{{item.output}}"
    - id: paid_any
      type: conditional
      when: pay.succeeded > 0
      if_true: bank
      if_false: nothing_paid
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
