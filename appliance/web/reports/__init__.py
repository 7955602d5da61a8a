"""Pages that stand alone: one file each, with no script and no outside request.

    case         one case, for `export` and the console's hand-off
    replay       the cases of `replay --report`
    drift        the diagnosis of `drift --report`
    evaluation   the measures of `evaluate --report`
    study        the outcome of `study --report`

Each of these modules is one function from a result to the bytes of a page, with a template of the same
name. `page.render` fills the template, and puts the style sheet and the charts inside the page.

A command imports its report only when it needs one, since matplotlib and Jinja are slow to load.
"""
