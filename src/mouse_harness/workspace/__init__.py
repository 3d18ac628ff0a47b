"""Snapshots of a working tree, and the change lists, patches, commits and worktrees that are built on them."""
