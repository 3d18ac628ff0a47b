"""Operations on saved runs: `diff`, `undo` and `clean`."""
