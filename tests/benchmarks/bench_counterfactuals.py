"""Benchmarks of evidence counterfactuals against KernelExplainer, and of recourse against DiCE."""

import contextlib
import csv
import io
import os
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import dice_ml
import numpy as np
import pandas as pd
import shap
from raiutils.exceptions import UserConfigValidationException
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from timing import BenchmarkResult, time_call

import xaihelpers as xh

CASE_COUNT = 50
SPAM_THRESHOLD = 0.5
MAX_REMOVED_FEATURES = 30
BATCH_STUDY = "simulated"
BATCH_SIZE = 2_000
STUDIES = {"Taiwan": "taiwan", "HMEQ": Path(__file__).parents[2] / "book/studies/hmeq.yml"}
WIDE_INPUT_SCRIPT = """
import numpy as np
from scipy import sparse
import xaihelpers as xh

rng = np.random.default_rng(0)
coefficients = rng.normal(size=1_000_000)
row = sparse.random_array((1, 1_000_000), density=0.001, format="csr", rng=rng)
threshold = (row @ coefficients)[0] - 10
for method in ["shap", "lime", "sedc"]:
    assert xh.evidence_counterfactual(lambda X: X @ coefficients, row, threshold, method)
"""


def compute_peer_counterfactual_size(predict, row):
    """Return how many features, in order of SHAP value, must be zeroed to flip ``row``, or NaN.

    ``KernelExplainer`` receives only the non-zero columns, which is faster than the sparse row.
    """

    def predict_from_nonzero_columns(values):
        compact = sparse.csr_matrix(values)
        csr_arrays = (compact.data, row.indices[compact.indices], compact.indptr)
        return predict(sparse.csr_matrix(csr_arrays, shape=(len(values), row.shape[1])))

    explainer = shap.KernelExplainer(predict_from_nonzero_columns, np.zeros((1, row.nnz)))
    shap_values = explainer.shap_values(row.data, nsamples=5_000, l1_reg=False, silent=True)
    candidate_count = min(MAX_REMOVED_FEATURES, (shap_values > 0).sum())
    candidate_indices = np.argsort(-shap_values)[:candidate_count]
    values = row.data.copy()
    for removed_count, feature_index in enumerate(candidate_indices, start=1):
        values[feature_index] = 0
        if predict_from_nonzero_columns(values[np.newaxis])[0] <= SPAM_THRESHOLD:
            return removed_count
    return np.nan


def compute_counterfactual_sizes(predict, rows, method):
    """Return the feature count of each row's counterfactual, or NaN where the search fails."""
    sizes = []
    for row in rows:
        counterfactual = xh.evidence_counterfactual(predict, row, SPAM_THRESHOLD, method)
        sizes.append(len(counterfactual.features) if counterfactual else np.nan)
    return sizes


def format_size_summary(sizes):
    return f"{np.isfinite(sizes).mean():.0%} explained, mean size {np.nanmean(sizes):.2f}"


def benchmark_spam_counterfactuals(model_label, model):
    messages = pd.read_csv(
        Path(os.environ["XAIHELPERS_DATA"]) / "sms_spam.tsv",
        sep="\t",
        names=["label", "text"],
        quoting=csv.QUOTE_NONE,
    )
    train, test = train_test_split(messages, stratify=messages["label"], random_state=0)
    vectorizer = TfidfVectorizer()
    model.fit(vectorizer.fit_transform(train["text"]), train["label"] == "spam")

    def predict_spam(X):
        return model.predict_proba(X)[:, 1]

    X_test = vectorizer.transform(test["text"])
    spam_rows = list(X_test[predict_spam(X_test) > SPAM_THRESHOLD][:CASE_COUNT])
    np.random.seed(0)  # KernelExplainer uses NumPy's global RNG.
    peer_timing = time_call(
        lambda: [compute_peer_counterfactual_size(predict_spam, row) for row in spam_rows]
    )
    peer_summary = format_size_summary(peer_timing.result)
    for method, method_label in {"shap": "SHAP-C", "sedc": "SEDC"}.items():
        timing = time_call(partial(compute_counterfactual_sizes, predict_spam, spam_rows, method))
        yield BenchmarkResult(
            task=f"evidence_counterfactual, {method_label}: SMS spam, {model_label}",
            row_count=len(spam_rows),
            timing=timing,
            peer="shap.KernelExplainer, then one prediction per removal",
            peer_seconds=peer_timing.seconds,
            note=f"ours {format_size_summary(timing.result)}; peer {peer_summary}",
        )


def benchmark_wide_input():
    """Time a search in a subprocess, so that the peak memory excludes the other benchmarks."""
    command = [sys.executable, "-c", WIDE_INPUT_SCRIPT]
    timing = time_call(partial(subprocess.run, command, check=True), children_only=True)
    note = "1,000 non-zero features, all three methods; time and memory include start-up"
    yield BenchmarkResult("evidence_counterfactual: 1,000,000 columns", 1, timing, note=note)


def compute_permitted_ranges(study, X_train, applicant):
    """Return ``[lower, upper]`` by actionable feature, without using the recourse code."""
    permitted_ranges = {}
    for name, feature in study.features.items():
        constraint = feature.change
        value = applicant[name]
        if constraint is None or pd.isna(value) or value in feature.special_codes:
            continue
        lower = X_train[name].min() if constraint.min is None else constraint.min
        upper = X_train[name].max() if constraint.max is None else constraint.max
        if constraint.direction == "up":
            lower = max(lower, value)
        if constraint.direction == "down":
            upper = min(upper, value)
        if lower < upper or lower == upper != value:
            permitted_ranges[name] = [lower, upper]
    return permitted_ranges


class DiceModelAdapter:
    """A classifier over one applicant's actionable features, with ``cutoff`` mapped to 0.5.

    DiCE accepts no missing values, so the applicant's other features are added internally.
    """

    def __init__(self, model, cutoff, applicant):
        self.model = model
        self.cutoff = cutoff
        self.applicant = applicant

    def build_full_rows(self, candidates):
        """Return a copy of the applicant for each row of ``candidates``, with its values set."""
        rows = self.applicant.iloc[np.zeros(len(candidates), int)].reset_index(drop=True)
        return rows.assign(**{name: candidates[name].to_numpy(float) for name in candidates})

    def predict_proba(self, candidates):
        probabilities = xh.risk(self.model, self.build_full_rows(candidates)).to_numpy()
        rescaled = np.interp(probabilities, [0, self.cutoff, 1], [0, 0.5, 1])
        return np.column_stack([1 - rescaled, rescaled])


def find_dice_counterfactual(model, cutoff, applicant, permitted_ranges, dice_datasets):
    """Return DiCE's counterfactual row, or ``applicant`` unchanged if there is none.

    DiCE receives only the actionable features, and its sparsity pass is disabled for speed.
    Random search is its best method here, and is bounded at 1,000 rows per feature. The genetic
    search does not terminate on an infeasible case, and the k-d tree solves fewer cases.
    """
    if not permitted_ranges:
        return applicant
    feature_names = list(permitted_ranges)
    adapter = DiceModelAdapter(model, cutoff, applicant)
    dice_model = dice_ml.Model(adapter, backend="sklearn")
    dice = dice_ml.Dice(dice_datasets[tuple(feature_names)], dice_model, method="random")
    try:
        explanation = dice.generate_counterfactuals(
            applicant[feature_names],
            total_CFs=1,
            desired_class=0,
            permitted_range=permitted_ranges,
            posthoc_sparsity_param=None,
            random_seed=0,
        )
    except UserConfigValidationException as error:
        # DiCE raises the same exception type for an unsuccessful search and an invalid option.
        if "No counterfactuals found" not in str(error):
            raise
        return applicant
    return adapter.build_full_rows(explanation.cf_examples_list[0].final_cfs_df[feature_names])


def build_dice_dataset(train, feature_names):
    table = train.X[feature_names].assign(outcome=train.y).dropna()
    integer_names = [name for name in feature_names if (table[name] % 1 == 0).all()]
    table = table.astype(dict.fromkeys(integer_names, int))
    return dice_ml.Data(dataframe=table, continuous_features=feature_names, outcome_name="outcome")


def is_feasible_value(value, permitted_range, train_values):
    """Return whether ``value`` is in range, and is an integer if all ``train_values`` are."""
    if permitted_range is None:
        return False
    lower, upper = permitted_range
    has_valid_type = value % 1 == 0 or (train_values % 1 > 0).any()
    return lower <= value <= upper and has_valid_type


def evaluate_counterfactuals(model, cutoff, X_train, applicants, counterfactuals, ranges_by_row):
    """Return each counterfactual's acceptance, feasibility, changed feature count and cost."""
    records = []
    for row_index, permitted_ranges in enumerate(ranges_by_row):
        original = applicants.iloc[row_index]
        modified = counterfactuals.iloc[row_index]
        changed_names = original.compare(modified).index
        is_feasible = all(
            is_feasible_value(modified[name], permitted_ranges.get(name), X_train[name])
            for name in changed_names
        )
        train_values = X_train[changed_names]
        mean_absolute_deviations = (train_values - train_values.median()).abs().mean()
        distances = (modified[changed_names] - original[changed_names]).abs()
        cost = float((distances / mean_absolute_deviations).sum())
        records.append({"feasible": is_feasible, "change_count": len(changed_names), "cost": cost})
    is_accepted = xh.risk(model, counterfactuals).to_numpy() <= cutoff
    return pd.DataFrame(records).assign(accepted=is_accepted)


def format_recourse_summary(evaluation, is_solved_by_both):
    changed = evaluation[evaluation.change_count > 0]
    valid_count = (changed.accepted & changed.feasible).sum()
    means = evaluation.loc[is_solved_by_both, ["change_count", "cost"]].mean()
    return (
        f"{len(changed)} found, {valid_count} valid, "
        f"{means.change_count:.1f} features, effort {means.cost:.2f}"
    )


def benchmark_recourse(study_label, study, model_name, model):
    train = study.split().train
    cutoff = xh.cutoff(model, study)
    applicants = xh.declined(model, study, CASE_COUNT)
    ranges_by_row = [
        compute_permitted_ranges(study, train.X, applicant)
        for _, applicant in applicants.iterrows()
    ]
    feature_sets = {tuple(ranges) for ranges in ranges_by_row if ranges}
    dice_datasets = {names: build_dice_dataset(train, list(names)) for names in feature_sets}

    def find_dice_counterfactuals():
        log_buffer = io.StringIO()
        with contextlib.redirect_stdout(log_buffer), contextlib.redirect_stderr(log_buffer):
            return pd.concat(
                find_dice_counterfactual(
                    model, cutoff, applicants.iloc[[row_index]], ranges, dice_datasets
                )
                for row_index, ranges in enumerate(ranges_by_row)
            )

    timing = time_call(lambda: xh.actionable_changes(model, study, applicants, cutoff).after)
    with warnings.catch_warnings(action="ignore"):
        peer_timing = time_call(find_dice_counterfactuals)

    evaluate = partial(evaluate_counterfactuals, model, cutoff, train.X, applicants)
    evaluation = evaluate(timing.result, ranges_by_row)
    peer_evaluation = evaluate(peer_timing.result, ranges_by_row)
    is_solved_by_both = evaluation.accepted & peer_evaluation.accepted
    peer_only_count = (peer_evaluation.accepted & ~evaluation.accepted).sum()
    note = (
        f"ours {format_recourse_summary(evaluation, is_solved_by_both)}; "
        f"peer {format_recourse_summary(peer_evaluation, is_solved_by_both)} "
        f"(means over the {is_solved_by_both.sum()} that both solve; "
        f"{peer_only_count} solved by the peer alone)"
    )
    yield BenchmarkResult(
        task=f"actionable_changes: {study_label}, {model_name}",
        row_count=len(applicants),
        timing=timing,
        peer="DiCE, random search without the sparsity pass",
        peer_seconds=peer_timing.seconds,
        note=note,
    )


def benchmark_batch_recourse():
    study = xh.load_study(BATCH_STUDY)
    model = xh.fit_models(study, ["logistic_woe"])["logistic_woe"]
    applicants = xh.declined(model, study, BATCH_SIZE)
    timing = time_call(partial(xh.actionable_changes, model, study, applicants))
    success_rate = timing.result.summary.accepted.mean()
    note = f"{success_rate:.0%} found; time is linear in the applicants"
    task = "actionable_changes: simulated, logistic_woe"
    yield BenchmarkResult(task, len(applicants), timing, note=note)


def benchmark_public_datasets():
    yield from benchmark_spam_counterfactuals("logistic regression", LogisticRegression())
    random_forest = RandomForestClassifier(random_state=0)
    yield from benchmark_spam_counterfactuals("random forest", random_forest)
    for study_label, source in STUDIES.items():
        study = xh.load_study(source)
        models = xh.fit_models(study, ["network_monotone", "boosted_trees"])
        for model_name, model in models.items():
            yield from benchmark_recourse(study_label, study, model_name, model)


def run_benchmarks():
    if os.environ.get("XAIHELPERS_DATA"):
        yield from benchmark_public_datasets()
    yield from benchmark_wide_input()
    yield from benchmark_batch_recourse()
