from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mouse_harness.config.options import apply_options, resolve_options, validate_base_url
from mouse_harness.config.policy import load_policy
from mouse_harness.config.profile import get_profile
from mouse_harness.config.providers import split_model
from mouse_harness.errors import UsageError


def test_wall_clock_limit_precedence_is_flag_then_variable_then_policy_then_profile(project, monkeypatch):
    def get_wall_limit(profile="local", **overrides):
        return apply_options(load_policy(project.path, profile), resolve_options(overrides)).loop.max_wall_sec

    assert get_wall_limit() == 7200
    assert get_wall_limit("bench") == 780
    project.write_policy(loop={"maxWallSec": 100})
    assert get_wall_limit("bench") == 100
    monkeypatch.setenv("MOUSE_MAX_WALL_SEC", "200")
    assert get_wall_limit() == 200
    assert get_wall_limit(max_wall_sec=300) == 300


def test_options_are_rejected_when_wall_clock_variable_is_not_a_number(monkeypatch):
    monkeypatch.setenv("MOUSE_MAX_WALL_SEC", "soon")
    with pytest.raises(UsageError, match=r"MOUSE_MAX_WALL_SEC.*'soon'"):
        resolve_options({})


def test_get_profile_raises_usage_error_for_unknown_name():
    with pytest.raises(UsageError, match="local, bench, not 'remote'"):
        get_profile("remote")


@given(st.sampled_from(["http://", "https://", "ftp://", ""]), st.text("a.:/[]@09 \n", max_size=10))
def test_url_validation_accepts_only_http_urls_with_a_host(scheme, remainder):
    url = scheme + remainder
    try:
        validate_base_url(url)
    except UsageError as error:
        assert repr(url) in str(error)
    else:
        assert scheme in ("http://", "https://")
        assert urlsplit(url).hostname


@given(st.text("ab/", max_size=6))
def test_model_parser_splits_at_first_slash_or_raises_usage_error(model):
    try:
        provider_id, model_name = split_model(model)
    except UsageError:
        assert "/" not in model[1:-1] or model.startswith("/")
    else:
        assert f"{provider_id}/{model_name}" == model
        assert "/" not in provider_id
