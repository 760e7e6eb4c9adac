"""Champion-challenger comparison: cross-validation and the rule for replacing the incumbent."""
