"""Who may ask, and how often: TLS, passwords and rate limits, from --web.config.file."""
