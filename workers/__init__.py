"""The processes, and the stores and transports that they plug into the agents."""
