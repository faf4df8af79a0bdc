"""The Adult census data (Becker and Kohavi, UCI), as records and as a model's config."""

import csv
import gzip

from support.needs import data_file

COLUMNS = (
    "age,workclass,fnlwgt,education,education-num,marital-status,occupation,relationship,race,sex,"
    "capital-gain,capital-loss,hours-per-week,native-country,income"
)
NAMES = COLUMNS.split(",")
NUMBERS = {
    "age": "{ range = [17, 90] }",
    "fnlwgt": "{ range = [10000, 1500000] }",
    "education-num": "{ range = [1, 16] }",
    "capital-gain": '{ range = [0, 100000], scale = "log" }',
    "capital-loss": '{ range = [0, 5000], scale = "log" }',
    "hours-per-week": "{ range = [1, 99] }",
}


def records(split="data"):
    """The 32,561 rows of "data" or the 16,281 of "test"."""
    with gzip.open(data_file(f"adult/adult.{split}.gz"), "rt") as file:
        rows = [row for row in csv.reader(file, skipinitialspace=True) if len(row) == len(NAMES)]
    return [
        {
            name: int(cell) if name in NUMBERS else None if cell == "?" else cell.rstrip(".")
            for name, cell in zip(NAMES, row, strict=True)
        }
        for row in rows
    ]


def section(name="income", settings=""):
    """A `[models.NAME]` section, with the categories that the data's documentation lists."""
    lines = [
        f"[models.{name}]",
        'loss = "logistic"',
        'label = { column = "income", classes = ["<=50K", ">50K"] }',
        settings,
        f"[models.{name}.features]",
    ]
    for line in data_file("adult/adult.names").read_text().splitlines():
        column, _, values = line.partition(": ")
        if column in NAMES:
            categories = values.strip().rstrip(".").split(", ")
            lines.append(f"{column} = " + NUMBERS.get(column, f"{{ categories = {categories} }}"))
    return "\n".join(lines) + "\n"
