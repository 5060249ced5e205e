name: publish_document
description: An editor approves every draft, or sends it back. Above 5,000 words a manager must agree too.
definition:
  input_schema:
    type: object
    required: [title, words]
    properties: {title: {type: string}, words: {type: integer, minimum: 1, maximum: 20000}}
    examples: [{title: Our returns policy, words: 6200}]
  steps:
    - id: draft
      type: agent
      agent_id: writer
      input: {title: "{{workflow.input.title}}", words: "{{workflow.input.words}}"}
    - id: editor
      type: approval
      name: Is this draft ready?
      approver_role: editors
      allow_self_approval: true # Only because the demo has one person.
      revise: {step: draft, max_rounds: 3}
      data: {title: "{{draft.title}}", abstract: "{{draft.abstract}}"}
      context: {words: "{{draft.words}}"}
    - id: is_long
      type: conditional
      condition: "{{draft.words}} > 5000"
      if_true: manager
      if_false: publish
    - id: manager
      type: approval
      name: Publish this long document?
      approver_role: managers
      allow_self_approval: true # Only because the demo has one person.
      context: {title: "{{editor.data.title}}", words: "{{draft.words}}", edited by: "{{editor.approver}}"}
    - id: publish
      type: agent
      agent_id: publisher
      depends_on: [manager]
      join: any
      input: {title: "{{editor.data.title}}", text: "{{editor.data.abstract}}"}
