"""The web console: pages for investigators, and the same as a JSON API."""
