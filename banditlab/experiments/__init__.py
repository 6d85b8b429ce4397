"""Studies of estimators."""

from banditlab.experiments.studies import Study, StudyOptions, study

__all__ = ["Study", "StudyOptions", "study"]
