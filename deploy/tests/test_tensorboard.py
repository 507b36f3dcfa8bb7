"""TensorBoard's own reader, which verifies each record's checksums, on a run's event files."""

import json

import pytest
from support import BINARY, ROOT, run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("tensorboard") / "run"
    # The delay makes the run last for several reports, however fast the machine is.
    pace = ["--actors=1", "--steps=8000", "--set=actor.step_delay_seconds=0.01"]
    run(BINARY, "train", ROOT / "examples/pendulum.toml", "--out", out, *pace)
    return out


@pytest.fixture(scope="module")
def events(folder):
    return EventAccumulator(str(folder / "tensorboard"), {"histograms": 0}).Reload()


@pytest.mark.parametrize("name", ["value_loss", "discriminator_loss", "env_steps_per_s"])
def test_scalars_match_the_metrics_file(folder, events, name):
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    lines = [line for line in lines if line.get(name) is not None]
    assert lines
    scalars = events.Scalars(name)
    assert [scalar.step for scalar in scalars] == [line["env_steps"] for line in lines]
    assert [scalar.value for scalar in scalars] == pytest.approx([line[name] for line in lines])


@pytest.mark.parametrize("name", ["error", "reward"])
def test_histograms_add_up(events, name):
    histograms = [event.histogram_value for event in events.Histograms(name)]
    assert histograms
    for histogram in histograms:
        assert sum(histogram.bucket) == histogram.num > 0
        assert len(histogram.bucket) == len(histogram.bucket_limit)
        assert histogram.bucket_limit == sorted(histogram.bucket_limit)
        assert histogram.min <= histogram.sum / histogram.num <= histogram.max
