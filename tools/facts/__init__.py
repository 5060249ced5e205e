"""Facts: what the server itself looks up about a call, from the sources that its tool declares."""
