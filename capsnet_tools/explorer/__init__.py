"""The server of explore. The page is in static/."""
