"""The audit as a user runs it, on an honest private model and on learners that were broken."""

import json
from dataclasses import replace

import numpy as np
import pandas
import pytest
from click.testing import CliRunner

from support import people
from unlearnd.cli.main import main
from unlearnd.learning.convex import checked
from unlearnd.learning.convex import learner as convex
from unlearnd.learning.convex.checked import Checked
from unlearnd.learning.convex.learner import ConvexLearner
from unlearnd.learning.convex.model import ConvexModel
from unlearnd.learning.convex.noise import Noise


def budget(releases=10):
    return {"privacy": f"{{ epsilon = 1.0, delta = 1e-6, releases = {releases}, records = 400 }}"}


@pytest.fixture
def audit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pandas.DataFrame(people.records(400)).to_csv("people.csv", index=False)

    def run(seconds=0, **settings):
        """The exit code, the findings on one line, and the figures."""
        (tmp_path / "unlearnd.toml").write_text(people.section(**settings))
        words = ["audit", "people.csv", "--seed", "1", "--seconds", str(seconds)]
        result = CliRunner().invoke(main, words)
        figures = json.loads((tmp_path / "audit/report.json").read_bytes())
        return result.exit_code, " ".join(result.stdout.split()), figures

    return run


def test_an_honest_private_model_passes(audit, monkeypatch):
    monkeypatch.setattr("unlearnd.learning.audit.exposure._TARGETS", 20)
    monkeypatch.setattr("unlearnd.learning.audit.recording._MOST_RELEASES", 300)
    code, text, figures = audit(seconds=1e9, **budget())
    assert (code, text.count("PASS")) == (0, 3), text
    assert len(figures["distances"]["deletions"]) == 40


def same_noise_every_release(patch):
    def add(self, theta, sigma):
        self.seed = getattr(self, "seed", id(self))
        return np.random.default_rng(self.seed).normal(theta, sigma)

    patch.setattr(Noise, "add", add)


def same_noise_after_a_restart(patch):
    start = Noise.__init__
    patch.setattr(Noise, "__init__", lambda self, seed, private: start(self, 7))


def same_noise_after_a_retraining(patch):
    retrain = ConvexLearner.retrain

    def rewind(self):
        retrain(self)
        self.model.method.noise.add(np.zeros(0), -1)

    def add(self, theta, sigma):
        if sigma < 0 or not hasattr(self, "random"):
            self.random = np.random.default_rng(id(self))
        return self.random.normal(theta, abs(sigma))

    patch.setattr(ConvexLearner, "retrain", rewind)
    patch.setattr(Noise, "add", add)


def one_draw_for_all_parameters(patch):
    add = Noise.add
    patch.setattr(
        Noise, "add", lambda self, theta, sigma: theta + add(self, 0 * theta, sigma)[..., :1]
    )


def no_noise_on_the_intercept(patch):
    add = Noise.add

    def spare(self, theta, sigma):
        noised = add(self, theta, sigma)
        noised[..., -1] = theta[..., -1]
        return noised

    patch.setattr(Noise, "add", spare)


@pytest.mark.parametrize("settings", [{}, budget()], ids=["open", "private"])
@pytest.mark.parametrize(
    ("cheat", "cause"),
    [
        (same_noise_every_release, "The same values come more than once."),
        (same_noise_after_a_restart, "The same values come more than once."),
        (same_noise_after_a_retraining, "The same values come more than once."),
        (one_draw_for_all_parameters, "Its values are not independent."),
        (no_noise_on_the_intercept, "Some releases or parameters get too little."),
    ],
)
def test_wrong_noise_fails_with_its_cause(audit, monkeypatch, cheat, cause, settings):
    cheat(monkeypatch)
    code, text, _ = audit(**settings)
    assert code == 1
    assert "FAIL Is the noise really there?" in text
    assert cause in text
    assert "PASS Can a test tell" not in text


def test_a_private_model_that_shows_its_data_is_unchanged_fails(audit, monkeypatch):
    release = ConvexModel.release
    monkeypatch.setattr(
        ConvexModel, "release", lambda me: release(me) if me._release is None else me._release
    )
    code, _, figures = audit(loss="softmax", **budget())
    assert code == 1
    assert "repeated" in figures["noise"]["faults"]


def test_noise_that_covers_one_release_of_a_budget_of_ten_fails(audit, monkeypatch):
    calibrate = convex.calibrate

    def forgetful(config, lipschitz):
        honest = calibrate(config, lipschitz)
        return replace(honest, sigma=honest.sigma / 10**0.5)

    monkeypatch.setattr(convex, "calibrate", forgetful)
    code, _, figures = audit(**budget())
    assert code == 1
    assert figures["noise"]["measured"] / figures["noise"]["needed"] == pytest.approx(0.316, 0.05)


def never_retrains(patch):
    patch.setattr(checked, "JOINT_RELEASES", 10**9)


def retrains_one_release_late(patch):
    patch.setattr(checked, "JOINT_RELEASES", 241)


def only_says_that_it_retrains(patch):
    train = Checked._train

    def pretend(self):
        if getattr(self, "_joint_releases", None) == 240:
            self._joint_releases = None
        else:
            train(self)

    patch.setattr(Checked, "_train", pretend)


@pytest.mark.parametrize(
    ("cheat", "settings"),
    [
        (never_retrains, {}),
        (never_retrains, budget(releases=241)),
        (retrains_one_release_late, {}),
        (only_says_that_it_retrains, {}),
    ],
)
def test_a_missing_clean_retraining_fails(audit, monkeypatch, cheat, settings):
    assert audit(**settings)[0] == 0
    cheat(monkeypatch)
    code, text, _ = audit(**settings)
    assert code == 1
    assert "no clean retraining came within 240 releases of a deletion" in text
