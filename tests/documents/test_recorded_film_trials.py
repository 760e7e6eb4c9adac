"""Checks that the committed results of the film-viewer experiment are reproducible."""

import film_trials
import pandas as pd


def test_recorded_film_trials_match_recomputed_results():
    recomputed = pd.DataFrame(film_trials.run_trials("Logistic regression", max_viewers=6))
    recorded = pd.read_csv(film_trials.RESULTS_PATH).head(len(recomputed))
    pd.testing.assert_frame_equal(
        recomputed.drop(columns="ms"), recorded.drop(columns="ms"), check_dtype=False
    )
