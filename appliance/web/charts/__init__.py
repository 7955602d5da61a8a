"""Every chart, drawn in one place for reports and the console.

Each function returns SVG text, except `study.figure`, which is also saved as a picture.
"""
