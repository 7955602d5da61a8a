"""Every chart, drawn in one place for reports and the console.

    canvas       themes, panels and axes, and the conversion to SVG or PNG
    traffic      queries over time, scores, and margin density
    case         the bytes that one case has sent
    drift        the charts of a diagnosis
    evaluation   precision and recall
    study        the figure of the drift study

A chart is a function from data and a `Theme` to SVG text; `study.figure` returns a figure, which is
also saved as a picture. Decorate a new chart with `canvas.chart`, since matplotlib is not made for threads.
"""
