"""Settings: their schema, the YAML that holds them, schedules and curricula."""
