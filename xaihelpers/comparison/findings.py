"""The book's summary estimates, computed by the same procedure for any study."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from xaihelpers.attribution.explain import compute_attributions
from xaihelpers.attribution.reasons import reasons_differ
from xaihelpers.attribution.reference import reference_applicants
from xaihelpers.cache import use_shared_cache
from xaihelpers.comparison.reason_stability import reason_steadiness
from xaihelpers.comparison.refits import refit_explanations
from xaihelpers.comparison.replacement_rule import (
    MAX_EXPLAINED_APPLICANTS,
    Pair,
    Verdict,
    keep_or_replace,
    wrong_way,
)
from xaihelpers.data.simulator import simulate
from xaihelpers.data.study import Study
from xaihelpers.evaluation.intervals import Estimate, mean, share
from xaihelpers.evaluation.monotonicity import direction_audit
from xaihelpers.evaluation.thresholds import declined
from xaihelpers.models.fitting import fit_models
from xaihelpers.models.registry import MODEL_LABELS, SCORECARD

MONOTONE_NETWORK = "network_monotone"
# Model names by the suffix of their findings' keys.
NETWORK_NAMES = {"woe": "network_woe", "monotone": MONOTONE_NETWORK}
# The (model, baseline) names of each AUC gain.
AUC_GAIN_MODELS = {
    "monotone_gain": (MONOTONE_NETWORK, SCORECARD),
    "inputs_gain": ("logistic_monotone", SCORECARD),
    "hidden_gain": (MONOTONE_NETWORK, "logistic_monotone"),
    "trees_gain": ("boosted_trees", SCORECARD),
    "monotone_trees_gain": ("monotone_trees", SCORECARD),
    "woe_gain": (SCORECARD, "logistic_raw"),
}
DEEP_SHAP_BACKGROUND_ROWS = 500
JSON_DECIMALS = 6
UNDEFINED_ESTIMATE = Estimate(np.nan, np.nan, np.nan)


class StudyFindings(NamedTuple):
    """The verdicts and estimates of one study.

    :param verdict: The verdict on the study's challenger against its incumbent.
    :param network_verdict: The verdict on the monotone network against the scorecard.
    """

    verdict: Verdict
    network_verdict: Verdict
    estimates: dict[str, Estimate]


def headline_findings(study: Study) -> tuple[Verdict, dict[str, Estimate]]:
    """Return the :func:`keep_or_replace` verdict for ``study`` and a dictionary of estimates.

    Gains and savings are estimated as in the verdict. Attributions are in log-odds, for at most
    200 test applicants whom the scorecard declines. The keys are:

    ``verdict_gain``, ``verdict_saving``
        The verdict's AUC gain and saving, relative to the study's ``incumbent`` if it has one.
    ``scorecard_auc``, ``monotone_gain``, ``trees_gain``, ``monotone_trees_gain``, ``woe_gain``
        The scorecard's AUC; the AUC gains of the monotone network, boosted trees and monotone trees
        over the scorecard; and the scorecard's gain over ``logistic_raw``.
    ``inputs_gain``, ``hidden_gain``
        The two terms of ``monotone_gain``: ``logistic_monotone`` over the scorecard, and the
        monotone network over ``logistic_monotone``.
    ``monotone_saving``, ``true_saving``
        The scorecard's cost per applicant minus the monotone network's; and, for simulated data
        only, the same difference computed from the true PDs.
    ``steadiness_scorecard``, ``steadiness_monotone``, ``steadiness_gain``
        Each model's :func:`reason_steadiness` under refitting, and the second minus the first.
    ``deep_error_woe``, ``deep_error_monotone``, ``deep_error_gap``
        Deep SHAP's L1 error relative to the L1 norm of the exact Shapley values, for each network,
        and the first minus the second. Both methods use the same 500 background rows.
    ``deep_reasons_woe``, ``deep_reasons_monotone``
        The proportion of applicants whose top four reasons differ between Deep SHAP and the exact
        Shapley values.
    ``explanation_error``
        The measured ``error`` of :func:`explain` for the monotone network, with all applicants as
        the background.
    ``reference_reasons``
        The proportion of applicants whose top four scorecard reasons depend on the reference
        method.
    ``wrong_way_woe``, ``wrong_way_monotone``
        Each network's number of features with a monotonicity violation. These and
        ``explanation_error`` have zero-width intervals.
    """
    findings = _compute_findings(study)
    return findings.verdict, findings.estimates


def findings_record(study: Study) -> dict[str, Any]:
    """Return a JSON-serializable record of a study's size, seed and :func:`headline_findings`.

    The additional estimates ``seed_reasons_woe`` and ``seed_reasons_monotone`` are 1 minus each
    network's :func:`reason_steadiness` across training seeds, and ``seed_reasons_gap`` is the first
    minus the second. Each estimate is ``[value, low, high]``, with ``None`` for an undefined value.
    """
    with use_shared_cache():
        verdict, network_verdict, estimates = _compute_findings(study)
        estimates |= _compute_seed_findings(study)
    reason_instability = None
    if verdict.changed_reasons is not None:
        reason_instability = [round(value, JSON_DECIMALS) for value in verdict.changed_reasons]
    return {
        "name": study.name,
        "rows": len(study.loans),
        "defaults": int(study.loans.y.sum()),
        "features": len(study.features),
        "seed": study.seed,
        "cost_ratio": study.cost_ratio,
        "incumbent": verdict.names.incumbent,
        "challenger": verdict.names.challenger,
        "outcome": verdict.outcome,
        "outcome_against_scorecard": network_verdict.outcome,
        "replace": verdict.replace,
        "unmet": verdict.unmet,
        "states": verdict.states,
        "defaults_needed": verdict.defaults_needed,
        "changed_reasons": reason_instability,
        "findings": {key: _serialize_estimate(estimate) for key, estimate in estimates.items()},
    }


def read_findings(path: str | Path) -> pd.DataFrame:
    """Read the JSON output of ``xaihelpers findings`` at ``path``.

    :returns: A table with one row for each portfolio and one column for each field or estimate.
    """
    record = json.loads(Path(path).read_text(encoding="utf-8"))
    rows = []
    for portfolio in record["portfolios"]:
        serialized_estimates = portfolio.pop("findings")
        for key, values in serialized_estimates.items():
            portfolio[key] = Estimate(*np.array(values, dtype=float).tolist())
        rows.append(portfolio)
    return pd.DataFrame(rows).set_index("name").rename_axis("Portfolio")


def compute_deep_shap_findings(study: Study) -> dict[str, Estimate]:
    """Return the :func:`headline_findings` of ``study`` whose keys start with ``deep_``."""
    models = fit_models(study, [SCORECARD, *NETWORK_NAMES.values()])
    applicants = declined(models[SCORECARD], study, MAX_EXPLAINED_APPLICANTS)
    background = reference_applicants(models[SCORECARD], study, "all", DEEP_SHAP_BACKGROUND_ROWS)
    loans = study.loans.at(applicants.index)

    estimates = {}
    relative_errors = {}
    for suffix, name in NETWORK_NAMES.items():
        exact_values = compute_attributions(models[name], applicants, background, "exact").values
        deep_values = compute_attributions(models[name], applicants, background, "deep").values
        exact_norms = np.abs(exact_values).sum(axis=1)
        absolute_errors = np.abs(deep_values - exact_values).sum(axis=1)
        relative_errors[suffix] = absolute_errors / np.where(exact_norms > 0, exact_norms, np.inf)
        has_different_reasons = reasons_differ(exact_values, deep_values)
        estimates[f"deep_error_{suffix}"] = mean(relative_errors[suffix], loans)
        estimates[f"deep_reasons_{suffix}"] = share(has_different_reasons, loans)
    estimates["deep_error_gap"] = mean(relative_errors["woe"] - relative_errors["monotone"], loans)
    return estimates


def _compute_findings(study: Study) -> StudyFindings:
    with use_shared_cache():
        compared_names = [name for names in AUC_GAIN_MODELS.values() for name in names]
        network_verdict = keep_or_replace(
            study, challenger=MONOTONE_NETWORK, incumbent=SCORECARD, others=compared_names
        )
        has_default_candidates = not study.incumbent and study.challenger == MONOTONE_NETWORK
        verdict = network_verdict if has_default_candidates else keep_or_replace(study)
        models = fit_models(study, [SCORECARD, *NETWORK_NAMES.values()])
        estimates = {"verdict_gain": verdict.auc_gain, "verdict_saving": verdict.saving}
        estimates |= _compute_comparison_findings(study, network_verdict)
        estimates |= compute_deep_shap_findings(study)
    estimates |= _compute_attribution_findings(study, models)
    for suffix, name in NETWORK_NAMES.items():
        violation_count = len(wrong_way(direction_audit(models[name], study)))
        estimates[f"wrong_way_{suffix}"] = _make_zero_width_estimate(violation_count)
    return StudyFindings(verdict, network_verdict, estimates)


def _compute_comparison_findings(study: Study, network_verdict: Verdict) -> dict[str, Estimate]:
    """Return the AUC, cost and reason-code stability estimates of ``network_verdict``."""
    comparison = network_verdict.contest
    scorecard_label, network_label = network_verdict.names
    estimates = {
        key: comparison.auc_gain(MODEL_LABELS[name], over=MODEL_LABELS[baseline_name])
        for key, (name, baseline_name) in AUC_GAIN_MODELS.items()
    }
    if study.data.builtin == "simulated":
        true_pd = simulate(len(study.loans), study.seed).true_risk
        estimates["true_saving"] = comparison.saving(network_label, true_risk=true_pd)
    stability = network_verdict.steadiness or Pair(UNDEFINED_ESTIMATE, UNDEFINED_ESTIMATE)
    return estimates | {
        "scorecard_auc": comparison.auc(scorecard_label),
        "monotone_saving": network_verdict.saving,
        "steadiness_scorecard": stability.incumbent,
        "steadiness_monotone": stability.challenger,
        "steadiness_gain": network_verdict.steadiness_gain or UNDEFINED_ESTIMATE,
    }


def _compute_attribution_findings(study: Study, models: dict[str, Pipeline]) -> dict[str, Estimate]:
    """Return the ``reference_reasons`` and ``explanation_error`` estimates for ``models``."""
    scorecard = models[SCORECARD]
    applicants = declined(scorecard, study, MAX_EXPLAINED_APPLICANTS)
    explanations = {}
    for method in ("all", "cutoff"):
        background = reference_applicants(scorecard, study, method)
        explanations[method] = compute_attributions(scorecard, applicants, background)
    has_different_reasons = reasons_differ(explanations["all"], explanations["cutoff"])

    error = compute_attributions(models[MONOTONE_NETWORK], applicants, study.split().train).error
    return {
        "reference_reasons": share(has_different_reasons, study.loans.at(applicants.index)),
        "explanation_error": _make_zero_width_estimate(np.nan if error is None else error),
    }


def _compute_seed_findings(study: Study) -> dict[str, Estimate]:
    """Return the ``seed_reasons_*`` estimates of :func:`findings_record` for ``study``."""
    scorecard = fit_models(study, [SCORECARD])[SCORECARD]
    applicants = declined(scorecard, study, MAX_EXPLAINED_APPLICANTS)
    loans = study.loans.at(applicants.index)
    runs = {
        suffix: refit_explanations(name, study, applicants, resample=False)
        for suffix, name in NETWORK_NAMES.items()
    }
    stability_difference = reason_steadiness(runs["monotone"], baseline=runs["woe"], loans=loans)
    estimates = {"seed_reasons_gap": stability_difference}
    for suffix, network_runs in runs.items():
        value, low, high = reason_steadiness(network_runs, loans=loans)
        estimates[f"seed_reasons_{suffix}"] = Estimate(1 - value, 1 - high, 1 - low)
    return estimates


def _make_zero_width_estimate(value: float) -> Estimate:
    return Estimate(value, value, value)


def _serialize_estimate(estimate: Estimate) -> list[float | None]:
    return [None if np.isnan(value) else round(float(value), JSON_DECIMALS) for value in estimate]
