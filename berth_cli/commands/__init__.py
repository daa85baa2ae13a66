"""One module for each command or group. Each imports what is heavy only when it runs, so help is quick."""
