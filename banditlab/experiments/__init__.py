"""Studies of estimators."""

from banditlab.experiments.ranking import Ranking, rank_estimators
from banditlab.experiments.studies import Study, StudyOptions, study

__all__ = ["Ranking", "Study", "StudyOptions", "rank_estimators", "study"]
