from textwrap import dedent

import pytest

from trainer.config.loader import load_settings
from trainer.errors import TrainerError


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads text or bytes as the file c.yaml."""
    monkeypatch.chdir(tmp_path)

    def load(content, *arguments, **options):
        path = tmp_path / "c.yaml"
        path.write_bytes(dedent(content).lstrip("\n").encode() if isinstance(content, str) else content)
        return load_settings(path.relative_to(tmp_path), *arguments, **options)

    return load


@pytest.fixture
def refusal(load):
    def refusal(content, *arguments, **options):
        with pytest.raises(TrainerError) as caught:
            load(content, *arguments, **options)
        return str(caught.value)

    return refusal
