"""What every layer works with: episodes, models, policies, questions and labels."""
