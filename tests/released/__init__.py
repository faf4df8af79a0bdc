"""A program that was written for a release keeps working.

`record.py` writes down what a release offers, in `surfaces/`, and `test_surface.py` compares
today's code with that. Both look through the same surveys: `names`, `commands`, `routes`, `formats`
and `running`. `compatibility.py` says which differences break a program.

`test_program.py` checks behaviour. It runs a user's program against today's service, with the
released client and with today's. Stored data is checked in `workers/test_stored_formats.py`.
"""
