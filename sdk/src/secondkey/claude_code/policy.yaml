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
      tools: [Read, Grep, NotebookRead]
      # In order: hidden files in a home folder; a whole home folder or disk; the system's own files;
      # a path that climbs out of its folder; and the usual names of credentials, wherever they are.
      when: >-
        ["file_path", "notebook_path", "path", "glob"].exists(field, field in args && (
          args[field].matches(r"(?i)^(~[^/\\]*|/root|([a-z]:)?[/\\](home|users)[/\\][^/\\]+)[/\\]+\.") ||
          args[field].matches(r"(?i)^(~[^/\\]*|/root|([a-z]:)?[/\\]((home|users)([/\\][^/\\]+)?)?)[/\\]*$") ||
          args[field].matches(r"^(/private)?/+(etc|proc|run|var/run)(/|$)") ||
          args[field].matches(r"(^|[/\\])\.\.([/\\]|$)") ||
          args[field].matches(r"(?i)(^|[/\\*{,])\.(env|envrc|ssh|aws|azure|docker|gnupg|kube|netrc|npmrc|pypirc|pgpass|pg_service|my\.cnf|htpasswd|vault-token)\b") ||
          args[field].matches(r"(?i)\.(env|pem|key|p12|pfx|jks|keystore|kdbx|tfstate|tfvars)$|\.git[/\\]config$") ||
          args[field].matches(r"(?i)credentials|pgpass|id_(rsa|dsa|ecdsa|ed25519)|/environ$|(^|[/\\.])secrets?([/\\]|$|\.(json|ya?ml|toml))")))
      effect: review
      reason: It may hold a credential.
      timeout: 9m
    - name: reading  # Claude Code still applies its own permissions to what a rule allows.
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
    - {agent: claude-code, tool: Read, arguments: {file_path: /home/sam/shop/.github/ci.yml}, expect: allow}
    - {agent: claude-code, tool: Read, arguments: {file_path: /home/sam/.pgpass}, expect: review}
    - {agent: claude-code, tool: Read, arguments: {file_path: /Users/sam/.config/gh/hosts.yml}, expect: review}
    - {agent: claude-code, tool: Read, arguments: {file_path: /home/sam/shop/../.bash_history}, expect: review}
    - {agent: claude-code, tool: Read, arguments: {file_path: /etc/shadow}, expect: review}
    - {agent: claude-code, tool: Read, arguments: {file_path: /project/secrets.yaml}, expect: review}
    - {agent: claude-code, tool: Grep, arguments: {pattern: TODO}, expect: allow}
    - {agent: claude-code, tool: Grep, arguments: {pattern: TODO, path: /home/sam/shop}, expect: allow}
    - {agent: claude-code, tool: Grep, arguments: {pattern: password, path: /home/sam}, expect: review}
    - {agent: claude-code, tool: Write, arguments: {file_path: /project/a.py, content: ""}, expect: review}
    - {agent: claude-code, tool: Bash, arguments: {command: git status}, expect: review}
