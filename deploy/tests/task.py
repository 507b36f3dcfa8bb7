"""A small run that cannot end while a test disturbs it, and learns quickly afterwards."""

import json

from support import BINARY, events, run, wait_for

TARGET = 475
COMMON = 'env = "CartPole-v1"\nalgo = "vtrace"\nsteps = 100_000_000\n'


class Task:
    def __init__(self, folder):
        self.config, self.out = folder / "task.toml", folder / "run"
        self.config.write_text(COMMON + "actor.step_delay_seconds = 0.05\n")

    def hurry(self):
        """Lets the next learner that starts train at full speed, up to the target."""
        self.config.write_text(
            COMMON + f"actor.step_delay_seconds = 0\nstop_at_return = {TARGET}\n"
        )

    def wait_for_updates(self):
        def updates():
            return max((line["updates"] for line in events(self.out, "progress")), default=0)

        before = updates()
        wait_for("updates", lambda: updates() > before)

    def assert_resumed_and_learned(self):
        *_, stopped, end = events(self.out, "end")
        assert (stopped["stopped_by"], end["stopped_by"]) == ("signal", "return")
        assert 0 < stopped["updates"] < end["updates"]
        # A learner that lost work, or started afresh, would have counted backwards.
        counts = [line["updates"] for line in events(self.out, "progress")]
        assert counts == sorted(counts)
        played = json.loads(run(BINARY, "eval", self.out, "--json").stdout)["mean_return"]
        print("stopped:", stopped, "\nended:", end, "\nplayed:", played)
        assert played >= TARGET / 2
