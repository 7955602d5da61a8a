"""The model: all that was fitted, as data and never as a pickle.

    file          `Model`, and the zip of arrays and JSON in which it is kept
    forest        a random forest as plain arrays, and the kernels that score with it
    suspicion     the second stage's weights: how far one name takes its channel toward a case
    known_shapes  the shapes of name that popular domains are publicly known to use
    shapes        a name's coarse shape: its alphabet, its labels and its size
    explain       a case's reasons: the features that raised its scores, in plain words

scikit-learn fits the forest (see `trainer.training`) and is not needed to use it. A model lists its
features by name, so it still loads after features are added or reordered.

`data/starter.model` is the model that ships; `trainer.starter` rebuilds it.
"""
