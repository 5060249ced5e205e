# For "secondkey apply". That replaces the whole policy, so if you have one, copy these rules into it.
agents:
  - {name: claude-code, description: Asks through its hook}

tools:
  - {name: Bash, summary: "Run {{command}}"}
  - {name: Write, summary: "Write {{file_path}}"}
  - {name: Edit, summary: "Edit {{file_path}}"}

policy:
  rules:
    - name: reading-credentials
      agents: [claude-code]
      tools: [Read, Grep]
      when: >-
        ["file_path", "path", "glob"].exists(field, field in args &&
          args[field].matches(r"(?i)(^|[/\\*])\.(env|ssh|aws|gnupg|netrc|npmrc|pypirc|kube)\b|\.(pem|key)$|credentials|/environ$"))
      effect: review
      reason: It may hold a credential.
      timeout: 9m
    - name: reading
      agents: [claude-code]
      tools: [Read, Glob, Grep, LS, NotebookRead]
      effect: allow
    - name: planning  # These change nothing outside the session. A sub-agent's own calls pass the hook too.
      agents: [claude-code]
      tools: [Agent, Task, TodoWrite, TaskCreate, TaskGet, TaskList, TaskUpdate, TaskOutput, ToolSearch, EnterPlanMode]
      effect: allow
    - name: writing-and-shell  # And every other tool, such as WebFetch or an MCP server's.
      agents: [claude-code]
      effect: review
      urgent: true
      timeout: 9m

  tests:
    - {agent: claude-code, tool: Read, arguments: {file_path: /project/README.md}, expect: allow}
    - {agent: claude-code, tool: Read, arguments: {file_path: /project/.env.local}, expect: review}
    - {agent: claude-code, tool: Grep, arguments: {pattern: TODO}, expect: allow}
    - {agent: claude-code, tool: Write, arguments: {file_path: /project/a.py, content: ""}, expect: review}
    - {agent: claude-code, tool: Bash, arguments: {command: git status}, expect: review}
