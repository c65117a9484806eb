from petsubspace.cli.environment import keep_libraries_in_bounds

keep_libraries_in_bounds()  # before numpy is imported, as in the app

import pytest  # noqa: E402

from studies import Study  # noqa: E402


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)
