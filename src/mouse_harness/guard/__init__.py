"""Static analysis of changes to tests and their configuration."""
