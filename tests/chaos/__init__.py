"""`make chaos`: numbered events through a real agent and a file channel, while everything around it fails."""
