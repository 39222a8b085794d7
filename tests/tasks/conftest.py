import json

import pytest


@pytest.fixture
def write(tmp_path):
    """Save text as it stands, or records as JSON Lines, and return the path."""

    def write(name, content):
        if not isinstance(content, str):
            content = "".join(json.dumps(record) + "\n" for record in content)
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return write
