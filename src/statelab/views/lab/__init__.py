"""The strategy lab: a widget to pick a transcript, drag a budget, and see what each strategy sends."""

from statelab.views.lab.widget import strategy_lab

__all__ = ["strategy_lab"]
