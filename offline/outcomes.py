"""Scoring a labelled history for evaluation: as the model runs, and by the methods it is compared with."""

import logging
from collections import defaultdict

import numpy as np

from .. import clock
from ..arrays import Bools, Floats
from ..errors import InputError
from ..models.bundle import Bundle
from ..models.ensemble.model import Model, Predictor
from ..models.ensemble.uncertainty import Prediction
from ..models.hardware import CPU, Hardware
from ..models.policy.policy import Policy
from ..models.progress import Progress, silently
from ..models.training.recipes import DEFAULT
from ..stream.decider import Decider
from ..stream.profiles.derivation import model_inputs
from ..stream.rules.ruleset import NO_RULES, RuleSet
from .evaluation import Outcomes
from .history import History
from .period import Period
from .prediction import score_period

METHOD_NAMES = {"mcd": "MCD", "ensemble": "ensemble", "emcd": "EMCD"}

_log = logging.getLogger(__name__)


def gather_outcomes(
    period: Period,
    bundle: Bundle,
    policy: Policy,
    hardware: Hardware = CPU,
    progress: Progress = silently,
    *,
    exact: bool = False,
    rules: RuleSet = NO_RULES,
) -> Outcomes:
    """Decide the period's rows, and return those that have a label."""
    rows = period.rows
    labelled = require_labels(rows)
    warn_of_hindsight(int(rows.transactions.times[0]), bundle)

    own, variants = METHOD_NAMES[bundle.model.method], _variants(bundle.model, hardware)
    decided, parts = [], defaultdict(list)
    for scored in score_period(period, Decider(bundle, policy, hardware, exact=exact, rules=rules), progress):
        decided.append(decisions := scored.decisions)
        derived = scored.derived[len(scored.derived) - len(decisions) :]
        inputs = model_inputs(decisions.transactions, derived, bundle.contract)
        for name, variant in variants.items():
            parts[name].append(decisions.prediction if name == own else variant.predict(inputs))

    methods = {name: Prediction.join(parts[name]).probability[labelled] for name in variants}
    prediction, transactions = Prediction.join(parts[own]), rows.transactions[labelled]
    return Outcomes(
        is_fraud=rows.labels[labelled] == 1,
        amounts=transactions.amounts,
        times=transactions.times,
        cards=transactions.cards,
        probability=prediction.probability[labelled],
        entropy=prediction.entropy[labelled],
        mutual_information=prediction.mutual_information[labelled],
        reviewed=np.concatenate([batch.reviewed for batch in decided])[labelled],
        declined=np.concatenate([batch.declined for batch in decided])[labelled],
        challenged=np.concatenate([batch.challenged for batch in decided])[labelled],
        reasons=np.concatenate([batch.reasons for batch in decided])[labelled],
        methods=with_combination(methods),
    )


def with_combination(methods: dict[str, Floats]) -> dict[str, Floats]:
    """Add the mean of the three methods' probabilities, where all three are there."""
    if not methods.keys() >= set(METHOD_NAMES.values()):
        return methods
    return methods | {"combined": np.mean([methods[name] for name in METHOD_NAMES.values()], axis=0)}


def _variants(model: Model, hardware: Hardware) -> dict[str, Predictor]:
    """Every method that these weights can run. The lone network is the first member."""
    passes = model.passes or DEFAULT.passes
    shapes = {"single network": (1, 0), "MCD": (1, passes)}
    if model.members > 1 or not model.passes:
        shapes |= {"ensemble": (model.members, 0), "EMCD": (model.members, passes)}
    return {name: Predictor(model, hardware, members=m, passes=t) for name, (m, t) in shapes.items()}


def require_labels(rows: History) -> Bools:
    """Which rows have a label. It raises if none has."""
    labelled = ~np.isnan(rows.labels)
    if not labelled.any():
        raise InputError("Measuring needs labels, and these rows have none. Name their column with --label.")
    if not labelled.all():
        _log.warning("%d rows have no label: they are scored, but not measured.", (~labelled).sum())
    return labelled


def warn_of_hindsight(first_time: int, bundle: Bundle) -> None:
    """Warn if test rows from `first_time` on overlap what the model was trained on."""
    trained_until = bundle.origin.last_time
    last = clock.stamp(trained_until)
    if first_time <= trained_until:
        _log.warning("The model was trained on rows up to %s, so these figures flatter it. See --from.", last)
    elif first_time < trained_until + bundle.contract.label_delay:
        _log.warning(
            "These rows start within one label delay of the model's last training row (%s). A live model "
            "would not have had its latest labels yet.",
            last,
        )
    elif first_time < bundle.origin.last_label_time:
        _log.warning("The model learned from labels that came after these rows start. Train it with --until.")
