"""From labelled traffic to a model. A model has two stages, and each learns from its own kind of example.

The forest learns from rows of features, one for each query:

    dataset        the labelled rows; `data/base.npz` holds those that the shipped model was fitted on
    fitting        a new forest, with scikit-learn
    grafting       an old forest, grown further only where it gets a few new rows wrong
    augmentation   varied copies of those few rows, so that trees draw a region around them, and its bounds

The second stage learns from bags of names, each labelled as a whole:

    bags           the bags, from labelled streams
    second_stage   the weights with which tunnels' bags reach a case, and benign ones don't

`models` puts both stages and the monitor's members together, and `own_model` does so for `train`.
`sampled` says what a model makes of channels of which only the kept samples are left.
"""
