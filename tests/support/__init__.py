"""What the tests share."""

import pytest

pytest.register_assert_rewrite("tests.support.invariants", "tests.support.project")
