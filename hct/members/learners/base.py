from hct.members.learner import History

__all__ = ["History"]
