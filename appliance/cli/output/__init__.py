"""What commands print.

    terminal       cases, counts and progress, and the console that every table is printed on
    replay_cases   the cases of a replay, gathered in bounded memory
    scores_csv     every scored query, for `replay --queries`
    diagnosis      the tables of `drift`
    scoreboard     the tables of `evaluate`
    study          the table of `study`

Names in traffic are written by attackers. `terminal.console` therefore reads no markup or emoji codes,
and `scores_csv.cell` escapes whatever a spreadsheet would run as a formula.
"""
