"""Choosing among candidates, and scoring the choice."""
