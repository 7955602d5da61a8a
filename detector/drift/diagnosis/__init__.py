"""What changed between two windows of traffic, how much, of which kind, and who is behind it.

A `window.Window` is filled while scoring, with numpy alone. `diagnose.diagnose` compares two of
them with SciPy and scikit-learn, which takes seconds, and so belongs in a process of its own. Its
result, a `diagnosis.Diagnosis`, is plain data.
"""
