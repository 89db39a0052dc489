from tests.agent.learning.conftest import cases, cases_file  # noqa: F401
