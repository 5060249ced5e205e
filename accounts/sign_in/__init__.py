"""Signing in: by password, with a second factor, or through a company's provider."""
