name: pay_invoice
description: Has a model read one invoice, asks finance if it is over 1,000 EUR, and pays it.
definition:
  input_schema:
    type: object
    required: [text]
    properties: {text: {type: string, title: The invoice's text}}
    examples: [{text: "Holm Timber AB. Invoice 4472. 12 ash boards. Total due: EUR 1,140.00"}]
  steps:
    - {id: read, type: agent, agent_id: invoice-reader, input: "{{workflow.input}}"}
    - {id: is_large, type: conditional, when: read.amount > 1000, if_true: finance, if_false: pay}
    - id: finance
      type: approval
      name: Pay this invoice?
      approver_role: finance
      allow_self_approval: true # Only because the demo has one person.
      context: "{{read}}"
    - {id: pay, type: tool, tool_name: transfer, input: "{{read}}", depends_on: [finance], join: any}
