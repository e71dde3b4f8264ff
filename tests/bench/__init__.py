"""`make bench`: our sink beside the sinks that a user would have instead, each in a real Flume agent."""
