"""A loopback proxy that reads the usage of each model call as it passes."""
