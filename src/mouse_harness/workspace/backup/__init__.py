"""Backups of what snapshots do not contain, git directories and large files, and detection of lost data."""
