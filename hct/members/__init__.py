"""Members: what is learned, by which library, and how one fit is trained."""

from hct.members.learner import LearningCurve
from hct.members.member import Member

__all__ = ["LearningCurve", "Member"]
