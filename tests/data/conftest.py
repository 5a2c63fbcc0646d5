import pytest

from fitline.data.files import text


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def small_chunks(monkeypatch):
    """Makes a file of a few thousand rows stream in many chunks."""
    monkeypatch.setattr(text, "SMALL_FILE", 8000)
    monkeypatch.setattr(text, "CHUNK", 16000)
