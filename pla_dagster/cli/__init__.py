"""The `pla` command. Heavy imports wait inside the command that needs them."""
