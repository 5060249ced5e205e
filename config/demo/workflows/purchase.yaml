name: purchase
description: Checks a purchase against the budget table. One that is large, or over budget, needs a manager.
definition:
  input_schema:
    type: object
    required: [item, amount, team]
    properties:
      item: {type: string}
      amount: {type: number, exclusiveMinimum: 0}
      team: {type: string, description: "design, engineering or marketing"}
    examples: [{item: 3 laptops, amount: 5400, team: engineering}]
  steps:
    - id: budget
      type: tool
      tool_name: sql
      input:
        query: SELECT remaining FROM budgets WHERE team = $1
        params: ["{{workflow.input.team}}"]
    - id: is_routine
      type: conditional
      when: workflow.input.amount <= 2000 && workflow.input.amount <= budget.remaining
      if_true: place_order
      if_false: manager
    - id: manager
      type: approval
      name: Approve this purchase?
      approver_role: managers
      allow_self_approval: true # Only because the demo has one person.
      approval_options: [approve, reject, request_info]
      context:
        item: "{{workflow.input.item}}"
        amount: "{{workflow.input.amount}}"
        team: "{{workflow.input.team}}"
        budget left: "{{budget.remaining}}"
    - id: place_order
      type: tool
      tool_name: place_order
      depends_on: [manager]
      join: any
      input: {item: "{{workflow.input.item}}", amount: "{{workflow.input.amount}}"}
