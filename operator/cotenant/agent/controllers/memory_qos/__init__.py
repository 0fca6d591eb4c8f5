"""What memory QoS needs beyond its files."""
