"""Real transcripts of agents that worked have no errors."""

import pytest

import statelab


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::statelab.readers.load.SkippedWarning")
@pytest.mark.parametrize("name", ["tau-bench", "swe-bench", "locomo"])
def test_a_public_data_set_has_no_errors(name, public):
    public(name)
    findings = statelab.diagnose(name)
    assert "Examined" in findings.attrs["examined"]
    assert findings.query("severity == 'error'")["why"].tolist() == []
