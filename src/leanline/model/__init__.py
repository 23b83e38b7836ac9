"""What a model is: a plan, a learner and a scorer."""
