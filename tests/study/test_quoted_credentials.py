"""The causes that go into a study's or a sweep's record quote no credential."""

from rlboard.env_factory.inspection import inspect_here
from rlboard.queries import Scoring
from rlboard.search.trial_configs import TrialConfigs, template_name, trial_templates
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.limits import Limits
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec
from rlboard.study.comparability import mismatches

SECRET = "hunter2-hunter2"
SPEC = {"env": "CartPole-v1", "algorithm": "ppo"}


def test_how_two_variants_differ():
    [plain] = resolve(RunSpec.parse(SPEC), inspect_here)
    evaluation = plain.evaluation.model_copy(update={"test_options": [{"password": SECRET}]})
    configs = {"plain": plain, "other": plain.model_copy(update={"evaluation": evaluation})}
    [found] = mismatches(configs, Scoring(score="test", rank_by="test_return"))
    assert ("[hidden]" in found.cause, SECRET in found.cause) == (True, False)


def test_why_a_point_was_refused():
    name, base = template_name({}), RunSpec.parse(SPEC | {"env_kwargs": {"password": SECRET}})
    [config] = resolve(RunSpec.parse(SPEC), inspect_here)
    facts = {name: inspect_here(EnvSpec("CartPole-v1"), 60)}
    configs = TrialConfigs(trial_templates(base, {name: config}, facts, Limits.from_environment()))
    cause = configs.why_refused({"gamma": SECRET})
    assert ("[hidden]" in cause, SECRET in cause) == (True, False)
