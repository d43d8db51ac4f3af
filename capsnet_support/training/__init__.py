"""What happens around the Session loop: how a run starts, where it runs, and what it prints."""
