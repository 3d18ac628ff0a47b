"""Rust: `cargo test`. Any source file can contain inline tests."""
