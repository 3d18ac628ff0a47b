"""Make: a `test` target."""
