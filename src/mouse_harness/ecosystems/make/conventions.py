"""File names and text patterns of Make."""

from mouse_harness.ecosystems.conventions import Conventions

MAKE_CONVENTIONS = Conventions(
    manifest=r"(?:^|/)(?:GNUmakefile|[Mm]akefile|[^/]*\.mk)$",
    build_file=r"(?:^|/)(?:GNUmakefile|[Mm]akefile)$",
    script_manifest_names=("GNUmakefile", "makefile", "Makefile"),
    test_deselection=r"^\.IGNORE:",
)
