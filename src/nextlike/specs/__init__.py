"""What each model learns, and its settings and their defaults. Plans are made from these, without PyTorch."""
