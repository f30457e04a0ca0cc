import os

import pytest


def need(present, what):
    """Skips a test that lacks something, by name. In CI nothing may be lacking."""
    if not present and os.environ.get("CI"):
        pytest.fail(f"CI lacks {what}", pytrace=False)
    if not present:
        pytest.skip(f"NOT TESTED: needs {what}")
