"""Choose a plan from the opening rows."""
