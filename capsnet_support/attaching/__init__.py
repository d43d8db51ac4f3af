"""How the project attaches to the script: flags and parts edit a private copy of it."""
