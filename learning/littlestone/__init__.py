"""Private proper learning of Littlestone classes, after Ghazi, Golowich, Kumar and Manurangsi.

The maths works on matrices: `hypotheses`, `dimension`, `irreducibility`, `lists`, `selection`,
`proper` and `sanitizer`. The other modules connect it to records, configs and releases.
"""
