"""Real public programs, as their users run them. It holds loaders only, and none of their code."""
