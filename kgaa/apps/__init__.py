"""What users do with a model: forecast, explain, suggest and watch."""
