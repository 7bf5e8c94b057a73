"""The `trainer` command: one module per subcommand. Nothing here imports torch until a command runs."""
