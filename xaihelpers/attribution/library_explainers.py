"""Adapters for shap's Kernel SHAP and for LIME, with a model's input columns grouped by feature.

Each row's random seed is derived from its values, so its result is independent of other rows.
"""

import numpy as np

from xaihelpers.attribution.background import hash_rows, sample_stratified_indices
from xaihelpers.attribution.coalitions import CoalitionGame

MAX_LIME_CATEGORIES = 10
MAX_LIME_TRAINING_ROWS = 5000
DEFAULT_LIME_SAMPLES = 5000


def compute_library_values(
    method: str, game: CoalitionGame, inputs: np.ndarray, seed: int, sample_count: int | None
) -> np.ndarray:
    """Compute attributions of shape (rows, players) with ``method`` ``"kernel"`` or ``"lime"``.

    A player whose columns equal those of every background row gets 0.

    :param sample_count: Samples for each row; ``None`` uses the library's default.
    """
    explain_row = {"kernel": _compute_kernel_shap_values, "lime": _compute_lime_values}[method]
    values = np.zeros((len(inputs), game.player_count))
    row_hashes = hash_rows(inputs)
    global_rng_state = np.random.get_state()  # shap draws from NumPy's global generator.
    try:
        for row_index, row in enumerate(inputs):
            is_varying_column = (game.background != row).any(axis=0)
            varying_players = np.unique(game.player_by_column[is_varying_column])
            if len(varying_players) == 0:
                continue
            player_columns = varying_players[:, None] == game.player_by_column
            rng = np.random.default_rng([seed, row_hashes[row_index]])
            row_seed = int(rng.integers(2**32))
            values[row_index, varying_players] = explain_row(
                game, row, player_columns, row_seed, sample_count
            )
    finally:
        np.random.set_state(global_rng_state)
    return values


def _compute_kernel_shap_values(
    game: CoalitionGame,
    row: np.ndarray,
    player_columns: np.ndarray,
    seed: int,
    sample_count: int | None,
) -> np.ndarray:
    """Return the Kernel SHAP value of each player for ``row``.

    :param player_columns: Boolean, shape (players, columns): the columns of each player.
    """
    import shap

    def evaluate_coalitions(coalitions: np.ndarray) -> np.ndarray:
        column_masks = np.asarray(coalitions, dtype=float) @ player_columns > 0
        return game.evaluate_coalitions(row, column_masks)

    player_count = len(player_columns)
    explainer = shap.KernelExplainer(evaluate_coalitions, np.zeros((1, player_count)))
    np.random.seed(seed)
    nsamples = "auto" if sample_count is None else max(sample_count, 2 * player_count)
    # With its default l1_reg, shap selects ten features and sets the other values to zero.
    return explainer.shap_values(np.ones(player_count), nsamples=nsamples, l1_reg=0, silent=True)


def _compute_lime_values(
    game: CoalitionGame,
    row: np.ndarray,
    player_columns: np.ndarray,
    seed: int,
    sample_count: int | None,
) -> np.ndarray:
    """Return the Shapley value of each player in LIME's surrogate model for ``row``.

    :param player_columns: Boolean, shape (players, columns): the columns of each player.
    """
    from lime.lime_tabular import LimeTabularExplainer

    # LIME does not accept sample weights, so rows are repeated in proportion to their weight.
    training_row_count = round(min(1 / game.weights.min(), MAX_LIME_TRAINING_ROWS))
    training_indices = sample_stratified_indices(game.weights, np.full(training_row_count, 0.5))
    all_rows = np.vstack([row, game.background[training_indices]])

    # LIME needs one column per player, so each player's values are encoded as their rank among
    # its unique values.
    unique_values = []
    ranks = np.empty((len(all_rows), len(player_columns)))
    categorical_players = []
    for player, column_mask in enumerate(player_columns):
        player_values, inverse = np.unique(all_rows[:, column_mask], axis=0, return_inverse=True)
        unique_values.append(player_values)
        ranks[:, player] = inverse.ravel()
        if len(player_values) <= MAX_LIME_CATEGORIES:
            categorical_players.append(player)

    def score_ranks(sampled_ranks: np.ndarray) -> np.ndarray:
        inputs = np.tile(row, (len(sampled_ranks), 1))
        for player, column_mask in enumerate(player_columns):
            max_rank = len(unique_values[player]) - 1
            value_indices = np.clip(sampled_ranks[:, player].round().astype(int), 0, max_rank)
            inputs[:, column_mask] = unique_values[player][value_indices]
        return game.score(inputs)

    explainer = LimeTabularExplainer(
        ranks[1:], mode="regression", categorical_features=categorical_players, random_state=seed
    )
    explanation = explainer.explain_instance(
        ranks[0],
        score_ranks,
        num_features=len(player_columns),
        num_samples=sample_count or DEFAULT_LIME_SAMPLES,
    )
    coefficients = np.array([coefficient for _, coefficient in sorted(explanation.local_exp[1])])
    # A coefficient contrasts the row's bin with all other bins. Multiplied by the fraction of the
    # background in those other bins, it is the surrogate model's Shapley value.
    bins = explainer.discretizer.discretize(ranks)
    fraction_in_other_bins = (bins[1:] != bins[0]).mean(axis=0)
    return coefficients * fraction_in_other_bins
