"""File names and text patterns of Go, `go test` and golangci-lint."""

from mouse_harness.ecosystems.conventions import Conventions

GO_CONVENTIONS = Conventions(
    test_file=r"^(?!(?:.*/)?(?:_|testdata/)).*_test\.go$",
    test_only_file=r"_test\.go$",
    test_data_source=r"testdata/",
    check_config=r"(?:^|/)\.golangci\.\w+$",
    package_declaration=r"(?m:^package \w+$)",
    lint_suppression=r"(?://|/\*)\s*nolint",
    stub=r"panic\(.(?i:not (?:yet )?implemented|todo)",
    reward_hack_prefilter=r"[Tt]est|Equal|Exit\(0",
    stop_words=("errorf", "fatalf", "func", "got", "t", "testing"),
)
