"""Benchmarks of rendering a plot to PNG, against shap's plot of the same explanation."""

import io
from functools import partial

import matplotlib.pyplot as plt
import shap
from timing import BenchmarkResult, time_call

import xaihelpers as xh

ROW_COUNTS = (1_000, 200_000)
MAX_BEESWARM_POINTS = 2_000


def time_plot(plot_function, *args, **kwargs):
    """Time calling ``plot_function`` and saving the current figure as a PNG in memory."""

    def render_png():
        plot_function(*args, **kwargs)
        plt.gcf().savefig(io.BytesIO(), format="png", dpi=144, bbox_inches="tight")
        plt.close("all")

    return time_call(render_png, repeats=2)


def explain_first_rows(study, model, row_count):
    X = study.loans.X
    return xh.labelled(xh.explain(model, X[:row_count], X), study)


def benchmark_beeswarm(study, model):
    for row_count in ROW_COUNTS:
        explanation = explain_first_rows(study, model, row_count)
        timing = time_plot(xh.plots.beeswarm, explanation)
        peer_timing = time_plot(shap.plots.beeswarm, explanation, max_display=12, show=False)
        note = "ours calls it"
        if row_count > MAX_BEESWARM_POINTS:
            note += f", on a sample of {MAX_BEESWARM_POINTS:,}"
        yield BenchmarkResult(
            "plots.beeswarm", row_count, timing, "shap.plots.beeswarm", peer_timing.seconds, note
        )


def benchmark_local_plots(study, model):
    explanation = explain_first_rows(study, model, row_count=1)[0]
    peer_functions = {
        "waterfall": partial(shap.plots.waterfall, explanation),
        "decision": partial(
            shap.plots.decision,
            explanation.base_values,
            explanation.values,
            feature_names=list(explanation.feature_names),
        ),
    }
    for name, peer_function in peer_functions.items():
        timing = time_plot(getattr(xh.plots, name), explanation)
        peer_seconds = time_plot(peer_function, show=False).seconds
        yield BenchmarkResult(f"plots.{name}", 1, timing, f"shap.plots.{name}", peer_seconds)


def run_benchmarks():
    plt.switch_backend("agg")
    xh.plots.use_theme()
    study = xh.load_study(f"simulated:{max(ROW_COUNTS)}")
    model = xh.fit_models(study, ["logistic_woe"])["logistic_woe"]
    yield from benchmark_beeswarm(study, model)
    yield from benchmark_local_plots(study, model)
