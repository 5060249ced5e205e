"""Where the server's processes start. A user's module is unlikely to have this name, unlike `config`."""
