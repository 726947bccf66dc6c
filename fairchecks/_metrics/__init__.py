"""What is measured in each group. Each family of metrics has one file."""
