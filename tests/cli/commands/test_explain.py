import codecs
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import logit

import xaihelpers as xh
from xaihelpers import freezing
from xaihelpers.cli.commands.explain import explain_file
from xaihelpers.serving import frozen_model
from xaihelpers.serving.applicant_plots import PlotOptions

STUDY_YAML = """
version: 1
data: {file: loans.csv}
target: y
bad: 1
id: ref
features:
  ratio: {label: Debt to income, direction: higher_risk}
  income: {label: =Income $ *net* $, direction: lower_risk}
  job: {label: Job, kind: categorical}
"""
APPLICANTS_CSV = """\
job,ref,income,note,ratio
Sales,007,"1,100",a,
office,=1+1,9000,b,5
Pilot,../../up,1200,c,58
SALES ,007,"5,000.50",d,30
SALES ,12345678901234567890,4000,e,31
"""
REASON_COLUMNS = [f"reason_{rank}" for rank in range(1, 5)]
EXIT_BEFORE_RENAME_SCRIPT = """
import os, pathlib
from xaihelpers.cli.commands import explain
explain.write_atomically = lambda path: os._exit(9)  # like SIGKILL, skips all cleanup
explain.explain_file("model.json", pathlib.Path("new.csv"), pathlib.Path("out.csv"))
"""


@pytest.fixture(scope="module")
def study_source(tmp_path_factory):
    """A study whose PD rises with a high or missing ratio, a sales job and a low income."""
    directory = tmp_path_factory.mktemp("study")
    rng = np.random.default_rng(0)
    row_count = 4000
    is_ratio_missing = rng.random(row_count) < 0.1
    ratio = np.where(is_ratio_missing, np.nan, rng.uniform(0, 60, row_count).round())
    income = rng.integers(1000, 9000, row_count)
    job = rng.choice(["Sales", "Office"], row_count)
    log_odds = np.nan_to_num(ratio, nan=90) / 15 - income / 3000 + (job == "Sales") - 3
    y = (log_odds + rng.logistic(size=row_count) > 0).astype(int)
    loans = {"ref": range(row_count), "ratio": ratio, "income": income, "job": job, "y": y}
    pd.DataFrame(loans).to_csv(directory / "loans.csv", index=False)
    (directory / "study.yml").write_text(STUDY_YAML)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XAIHELPERS_CACHE", str(directory / "cache"))
        yield str(directory / "study.yml")


@pytest.fixture
def run_explain(study_source, tmp_path, monkeypatch):
    """A function that runs the command on CSV text, and returns the output table as strings."""
    monkeypatch.chdir(tmp_path)

    def run_command(csv_text=APPLICANTS_CSV, out="out.csv", **options):
        Path("new.csv").write_text(csv_text, encoding="utf-8")
        explain_file(study_source, Path("new.csv"), Path(out), **options)
        return pd.read_csv(out, dtype=str, keep_default_na=False)

    return run_command


def take_snapshot():
    """Return the content of each file under the working directory."""
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def list_png_paths():
    return sorted(path.as_posix() for path in Path().rglob("*.png"))


def read_image_width(path):
    with Image.open(path) as image:
        return image.width


def test_reasons_match_synthetic_effects(run_explain):
    decisions = run_explain()
    declined = decisions.iloc[0]
    assert declined["decision"] == "declined"
    assert declined["reason_1"] == "Debt to income is missing"
    assert set(declined[REASON_COLUMNS[1:]]) == {"'=Income $ *net* $ is 1,100", "Job is Sales", ""}
    approved = decisions.iloc[1]
    assert approved["decision"] == "approved"
    assert set(approved[REASON_COLUMNS]) == {""}


def test_ids_preserve_text_and_order_and_formulas_are_escaped(run_explain, capsys):
    expected_ids = ["007", "'=1+1", "../../up", "007", "12345678901234567890"]
    assert run_explain()["ref"].tolist() == expected_ids
    assert "Missing or duplicate ID: 2 applicants" in capsys.readouterr().err
    assert run_explain(id_column="note")["note"].tolist() == list("abcde")
    assert run_explain("ratio,income,job\n1,2,Sales\n3,4,Sales\n")["row"].tolist() == ["1", "2"]


def test_unknown_category_count_ignores_case_and_whitespace(run_explain, capsys):
    run_explain()
    expected_note = (
        "'job': a category that is absent or rare in the training data, for 1 applicant ('Pilot')"
    )
    assert expected_note in capsys.readouterr().err


@pytest.mark.parametrize("reference", ["cutoff", "all"])
def test_output_matches_direct_scorecard_computation(run_explain, study_source, reference):
    study = xh.load_study(study_source)
    fitted_model = xh.fit(xh.make_model("logistic_woe", study), study.development_loans)
    model = xh.PointsCard(fitted_model).build_pipeline()
    X = study.split().test.X[:200]
    decisions = run_explain(X.to_csv(index=False), reference=reference)

    expected_pd = model.predict_proba(X)[:, 1]
    actual_pd = decisions["probability_of_default"].astype(float)
    np.testing.assert_allclose(actual_pd, expected_pd, atol=6e-7)
    is_declined = decisions["decision"] == "declined"
    assert is_declined.tolist() == list(expected_pd > xh.cutoff(model, study))
    assert set(decisions["fingerprint"]) == {xh.fingerprint(fitted_model)}

    background = xh.reference_applicants(model, study, reference, loans=study.development_loans)
    encoder = model[:-1]
    centered_inputs = encoder.transform(X) - encoder.transform(background).mean()
    attributions = centered_inputs * model[-1].coef_
    expected_sums = logit(expected_pd) - model.decision_function(background).mean()
    np.testing.assert_allclose(attributions.sum(axis=1), expected_sums, atol=1e-9)

    reason_rows = decisions[REASON_COLUMNS].to_numpy()
    for (_, row), reasons in zip(attributions.iterrows(), reason_rows, strict=True):
        expected_features = row[row > 0.001].sort_values(ascending=False).index
        labels = [reason.lstrip("'").partition(" is ")[0] for reason in reasons if reason]
        assert labels == [study.labels[name] for name in expected_features]


@pytest.mark.parametrize("model", ["logistic_woe", "network_monotone", "boosted_trees"])
def test_single_row_output_equals_batch_output(run_explain, model):
    header, *lines = APPLICANTS_CSV.splitlines()
    single_rows = pd.concat([run_explain(f"{header}\n{line}\n", model=model) for line in lines])
    assert single_rows.to_numpy().tolist() == run_explain(model=model).to_numpy().tolist()


def test_decimal_separator_is_not_inferred_from_other_rows(run_explain):
    csv_text = "job;ratio;income\nSales;9;1.100\n"
    assert "(income) is 1.1," in "".join(run_explain(csv_text).iloc[0])
    with pytest.raises(xh.InputError, match="income"):
        run_explain(f"{csv_text}Sales;9;2.345,50\n")
    assert "is 1,100" in "".join(run_explain(csv_text, decimal=",").iloc[0])


def test_output_is_independent_of_chunk_size(run_explain, monkeypatch):
    run_explain()
    expected_bytes = Path("out.csv").read_bytes()
    monkeypatch.setattr(frozen_model, "CHUNK_ROWS", 2)
    run_explain()
    assert Path("out.csv").read_bytes() == expected_bytes
    assert expected_bytes.count(codecs.BOM_UTF8) == 1


def test_plot_export_applies_limit_and_dpi_sanitizes_names_and_preserves_user_files(run_explain):
    csv_text = APPLICANTS_CSV.replace("Pilot", "Sales")
    plots = PlotOptions(Path("results"), max_applicants=3, dpi=40)
    run_explain(csv_text, out="results/out.csv", plots=plots)
    expected_paths = [
        f"results/{stem}-{plot_type}.png"
        for stem in ("0001-007", "0002-1-1", "0003-up")
        for plot_type in ("decision", "waterfall")
    ]
    assert list_png_paths() == expected_paths
    width_at_40_dpi = read_image_width(expected_paths[0])

    Path("results/user.png").write_text("user content")
    run_explain(out="results/out.csv", plots=PlotOptions(Path("results"), max_applicants=1, dpi=80))
    assert list_png_paths() == [*expected_paths[:2], "results/user.png"]
    assert read_image_width(expected_paths[0]) == 2 * width_at_40_dpi


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"model": "oracle"}, "Unknown model 'oracle'"),
        ({"reference": "best"}, "Unknown reference 'best'"),
        ({"decimal": ";"}, "Unknown decimal separator"),
        ({"out": "new.csv"}, "would overwrite the input file"),
        ({"out": "user/budget.csv"}, "not a decisions file"),
        ({"out": "out.xlsx"}, r"must name a \.csv file"),
        ({"out": "user/budget.csv/out.csv"}, "Cannot write"),
        ({"plots": PlotOptions(Path("user"))}, "new or empty directory"),
        ({"plots": PlotOptions(Path("out.csv/plots"))}, "--plots must not be the --out file"),
    ],
)
def test_invalid_input_is_rejected_before_fitting(
    run_explain, monkeypatch, options, expected_message
):
    Path("user").mkdir()
    Path("user/budget.csv").write_text("item,cost\n")
    Path("new.csv").write_text(options.get("csv_text", APPLICANTS_CSV))
    snapshot = take_snapshot()
    monkeypatch.setattr(freezing, "fit", lambda *_: pytest.fail("fit was called"))
    with pytest.raises(xh.InputError, match=expected_message):
        run_explain(**options)
    assert take_snapshot() == snapshot


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"id_column": "passport"}, "no column 'passport'"),
        ({"csv_text": "ref,ratio,job\n1,2,Sales\n"}, "income"),
        ({"csv_text": "ref,ratio,job,income\n1,2,Sales,plenty\n"}, "income"),
        ({"csv_text": "ref,ratio,job,income\n"}, "new.csv"),
    ],
)
def test_invalid_applicants_are_rejected_without_output(run_explain, options, expected_message):
    with pytest.raises(xh.InputError, match=expected_message):
        run_explain(**options)
    assert [path.name for path in Path().iterdir()] == ["new.csv"]


def test_row_number_counts_empty_rows(run_explain):
    decisions = run_explain("ratio,income,job\n1,2000,Sales\n,,\n3,4000,Sales\n")
    assert decisions["row"].tolist() == ["1", "3"]


def test_training_data_and_output_with_user_column_are_not_overwritten(run_explain, study_source):
    run_explain().assign(checked_by="user").to_csv("out.csv", index=False)
    for output_path in (Path("out.csv"), Path(study_source).with_name("loans.csv")):
        expected_bytes = output_path.read_bytes()
        with pytest.raises(xh.InputError, match="not a decisions file"):
            run_explain(out=output_path)
        assert output_path.read_bytes() == expected_bytes


@pytest.mark.parametrize("exception_type", [KeyboardInterrupt, OSError])
def test_exception_during_plotting_preserves_existing_output(
    run_explain, monkeypatch, exception_type
):
    plot_options = PlotOptions(Path("plots"), max_applicants=1, dpi=30)
    run_explain(plots=plot_options)
    snapshot = take_snapshot()

    def raise_exception(*_, **__):
        raise exception_type

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", raise_exception)
    with pytest.raises(exception_type):
        run_explain(plots=plot_options, model="logistic_raw")
    assert take_snapshot() == snapshot


def test_batch_validation_failure_writes_no_output_unless_column_is_accepted(run_explain):
    rows = "".join(f"{index},{index / 10 + 1},Sales\n" for index in range(30))
    csv_text = f"ratio,income,job\n{rows}"
    with pytest.raises(xh.InputError, match=r"(?s)new\.csv does not match.*'income'.*--accept"):
        run_explain(csv_text, plots=PlotOptions(Path("plots")))
    assert [path.name for path in Path().iterdir()] == ["new.csv"]
    assert "referred" not in set(run_explain(csv_text, accept=["income"])["decision"])


def test_referred_applicant_has_referral_reason_and_no_score_or_plot(run_explain):
    csv_text = "ratio,income,job\n5,-3,Sales\n5,3000,Sales\n"
    referred = run_explain(csv_text, plots=PlotOptions(Path("plots"), dpi=30)).iloc[0]
    assert referred["decision"] == "referred"
    assert referred["probability_of_default"] == ""
    assert referred["points"] == ""
    assert referred["referred_because"].startswith("'=Income $ *net* $ (income) is -3")
    assert {path.name[:4] for path in Path("plots").glob("*.png")} == {"0002"}


def test_output_of_release_0_1_is_overwritten(run_explain):
    header = (
        "ref,probability_of_default,decision,reason_1,reason_2,reason_3,reason_4,cutoff,model,"
        "reference,fingerprint"
    )
    Path("out.csv").write_text(f"{header}\n1,0.1,approved\n", encoding="utf-8-sig")
    assert ",".join(run_explain().columns).startswith(f"{header},reason_code_1")


def test_changes_option_requires_an_actionable_feature(run_explain):
    with pytest.raises(xh.InputError, match="has a 'change'"):
        run_explain(changes=True)


def test_option_that_conflicts_with_frozen_model_is_rejected(run_explain, study_source):
    run_explain()
    xh.freeze(xh.load_study(study_source)).save("model.json")
    with pytest.raises(xh.InputError, match="frozen with --reference cutoff"):
        explain_file("model.json", Path("new.csv"), Path("out.csv"), reference="all")


def test_staging_directory_of_killed_process_is_deleted_by_next_run(run_explain, study_source):
    run_explain()
    xh.freeze(xh.load_study(study_source)).save("model.json")
    assert subprocess.run([sys.executable, "-c", EXIT_BEFORE_RENAME_SCRIPT]).returncode == 9
    assert list(Path().glob(".xh-*/table"))
    run_explain()
    assert sorted(path.name for path in Path().iterdir()) == ["model.json", "new.csv", "out.csv"]


def test_command_prints_fingerprint_and_reports_errors_without_traceback(run_explain, study_source):
    (fingerprint,) = set(run_explain()["fingerprint"])
    command = [sys.executable, "-m", "xaihelpers", "explain", study_source, "--out", "out.csv"]
    environment = os.environ | {"XAIHELPERS_CACHE": ""}

    def run_subprocess(filename):
        return subprocess.run([*command, filename], env=environment, capture_output=True, text=True)

    successful_process = run_subprocess("new.csv")
    assert successful_process.returncode == 0
    assert f"fingerprint {fingerprint}" in successful_process.stdout

    failed_process = run_subprocess("missing.csv")
    assert failed_process.returncode == 1
    assert "missing.csv" in failed_process.stderr.splitlines()[-1]
    assert "Traceback" not in failed_process.stderr
