from .explainers import EXPLAINERS as EXPLAINERS
from .explainers import run_explainers as run_explainers
from .study_models import build_numeric_task as build_numeric_task
from .summary import QUANTITIES as QUANTITIES
from .summary import build_variance_table as build_variance_table
from .summary import compute_top_weight_variance as compute_top_weight_variance
