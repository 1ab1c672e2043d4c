"""What every route shares: tasks, methods, seeds and the layout of a result."""
