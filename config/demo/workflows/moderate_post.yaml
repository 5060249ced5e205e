name: moderate_post
description: Scores a post. A harmless one is published at once, and a risky one goes to a moderator.
definition:
  input_schema:
    type: object
    required: [author, text]
    properties:
      author: {type: string}
      text: {type: string}
      pictures: {type: array, items: {type: string, format: attachment}}
    examples: [{author: kit, text: "Guaranteed crypto profits, click here!"}]
  steps:
    - id: score
      type: agent
      agent_id: risk-scorer
      input: "{{workflow.input}}"
    - id: is_risky
      type: conditional
      condition: "{{score.risk}} >= 0.5"
      if_true: moderate
      if_false: publish
    - id: moderate
      type: approval
      name: Publish this post?
      approver_role: moderators
      allow_self_approval: true # Only because the demo has one person.
      instructions: It scored {{score.risk}} for risk. Reject spam, scams and abuse.
      context: {author: "{{workflow.input.author}}", text: "{{workflow.input.text}}", flagged: "{{score.flagged}}"}
      attachments: "{{score.pictures}}"
    - id: publish
      type: agent
      agent_id: publisher
      depends_on: [moderate]
      join: any
      input: {title: "A post by {{workflow.input.author}}", text: "{{workflow.input.text}}"}
