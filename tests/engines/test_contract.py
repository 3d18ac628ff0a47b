"""Runs the assertions in `support.engine_contract` against each engine."""

import asyncio
import json

import pytest

from support.engine_contract import (
    CONTRACT_POLICY,
    assert_conversation_contract,
    assert_interruption_contract,
    assert_open_has_no_side_effects,
    assert_retry_sends_undelivered_prompt,
)
from support.engines import EngineDriver, configure_opencode_acp, get_opencode_binary
from support.project import Project

README = {"README.md": "A project.\n"}


@pytest.mark.parametrize("engine", ["builtin", pytest.param("acp", marks=pytest.mark.slow)])
def test_engine_satisfies_contract_and_resumes_session(engine, model, project):
    driver = EngineDriver(model, project.write_files(README).commit_files())
    options = {"engine": engine}
    if engine == "acp":
        options["agent_command"] = configure_opencode_acp(driver.model.url)

    async def run_scenario():
        async with driver.open_engine(CONTRACT_POLICY, **options):
            assert_open_has_no_side_effects(driver)
            await assert_conversation_contract(driver)
            await assert_interruption_contract(driver)
        session_id = driver.session_id
        async with driver.open_engine(CONTRACT_POLICY, **options, session=session_id):
            assert driver.session_id == session_id
            await assert_retry_sends_undelivered_prompt(driver, "The prompt after a resume.")
            assert "And again?" in json.dumps(driver.requests[0])

    asyncio.run(run_scenario())


@pytest.mark.slow
def test_opencode_satisfies_contract_with_two_concurrent_instances(model, tmp_path):
    """The worker is cancelled repeatedly and then closed, which must not affect the validator."""
    worker = EngineDriver(model, Project(tmp_path / "worker").write_files(README).commit_files())
    validator = EngineDriver(model, Project(tmp_path / "validator").write_files(README).commit_files())
    options = {"engine": "opencode", "opencode_bin": get_opencode_binary()}

    async def run_worker():
        async with worker.open_engine(CONTRACT_POLICY, **options):
            assert_open_has_no_side_effects(worker)
            await assert_interruption_contract(worker)

    async def run_validator():
        worker_task = asyncio.create_task(run_worker())
        async with validator.open_engine(CONTRACT_POLICY, **options):
            assert_open_has_no_side_effects(validator)
            await assert_conversation_contract(validator)
            await worker_task
            assert await validator.run_turn("Still running.") == "Still running."

    asyncio.run(run_validator())
    assert worker.session_id != validator.session_id
    assert str(worker.project.path) not in json.dumps(validator.model.requests)
    assert str(validator.project.path) not in json.dumps(worker.model.requests)
