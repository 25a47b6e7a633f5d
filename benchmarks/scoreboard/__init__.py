"""How often the verdict is right on programs that use real libraries, and whether advice pays.

The programs run in an environment of their own, .venv-scoreboard, which has their libraries and no
gpuvitals. /api/v1/diagnosis is read twice a second, from 5 s after a program's work becomes steady,
and the commonest verdict is its answer.

The measured gain is the rate that the program or its load generator counts with the advice
followed, over its rate without. A gain under 0.95 counts as slower.
"""
