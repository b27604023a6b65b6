"""From a user's table to a schema, and the views that learners read."""
