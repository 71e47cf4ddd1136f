"""From predictions to actions and reviews: costs, thresholds, budgets and reasons."""
