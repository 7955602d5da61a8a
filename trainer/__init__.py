"""Training sets, fitting, the gate, the loop from alarm to swap, evaluation and the drift study."""
