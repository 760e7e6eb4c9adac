"""The registered models as scikit-learn pipelines, and an adapter for external models."""
