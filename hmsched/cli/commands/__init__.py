"""One module for each command, named after it, with the click command as `command`."""
