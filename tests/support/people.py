"""Small generated people, and a model of them for any loss."""

import numpy as np

from unlearnd.client.config_file import parse_config

JOBS = ["cook", "nurse", "clerk", "pilot", "judge", "miner"]
LABELS = {
    "logistic": '{ column = "rich", classes = [false, true] }',
    "softmax": '{ column = "band", classes = [0, 1, 2] }',
    "ridge": '{ column = "pay", range = [0, 100] }',
    "huber": '{ column = "pay", range = [0, 100] }',
}


def section(loss="logistic", **settings):
    """The TOML of a model named "m". A string that starts with "{" is an inline table."""
    lines = [
        f"{key} = {value if str(value).startswith('{') else repr(value)}"
        for key, value in settings.items()
    ]
    return f"""
[models.m]
loss = "{loss}"
label = {LABELS[loss]}
{chr(10).join(lines)}
[models.m.features]
age = {{ range = [0, 100] }}
hours = {{ range = [0, 80] }}
height = {{ range = [140, 210] }}
job = {{ categories = {JOBS} }}
"""


def config(loss="logistic", **settings):
    return parse_config(section(loss, **settings)).models["m"]


def records(count, seed=0):
    random = np.random.default_rng(seed)
    people = []
    for age, hours, height, job, luck in random.uniform(size=(count, 5)).tolist():
        pay = 45 * age + 25 * hours + 15 * job + 15 * luck
        people.append(
            {
                "age": 100 * age,
                "hours": 80 * hours,
                "height": 140 + 70 * height,
                "job": JOBS[int(6 * job)],
                "pay": pay,
                "rich": pay > 50,
                "band": (pay > 42) + (pay > 58),
            }
        )
    return people
