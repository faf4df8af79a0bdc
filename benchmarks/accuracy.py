"""Accuracy with no hand edit: `init`, `serve`, `add` and `predict` on public files.

Beside it, scikit-learn's tuned linear model and its gradient boosting, on the same split.
A second table shows how far predictions move between two releases of the same data.
Needs the data sets under $UNLEARND_DATA. Exits with 1 if a target is missed.
"""

import csv
import gzip
import io
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, metrics
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from unlearnd.client.config_file import parse_config
from unlearnd.client.files import ReadOptions, needed_columns, open_table, read_rows
from unlearnd.learning.encoding.encoder import Encoder
from unlearnd.learning.families import build_learner

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import adult
from support.needs import data_file
from support.service import UNLEARND, Deployment

RELEASES = 100  # of the same data; every pair of them is compared

# Name -> the function, how to print it, and 1 if more is better.
MEASURES = {
    "accuracy": (metrics.accuracy_score, ".1%", 1),
    "R²": (metrics.r2_score, ".3f", 1),
    "RMSE": (metrics.root_mean_squared_error, ".3f", -1),
}


@dataclass
class DataSet:
    name: str
    file: str
    label: str
    measure: str
    target: float
    columns: str | None = None
    test_file: str | None = None
    pandas: dict = field(default_factory=dict)  # what pandas must be told, for the peers

    @property
    def options(self):
        return ReadOptions(columns=self.columns and tuple(self.columns.split(",")))


DATA_SETS = [
    DataSet("Adult", "adult/adult.data.gz", "income", "accuracy", 0.853, adult.COLUMNS,
            "adult/adult.test.gz", {"skipinitialspace": True, "comment": "|"}),
    DataSet("Telco churn", "telco/Telco-Customer-Churn.csv", "Churn", "accuracy", 0.785,
            pandas={"na_values": " ", "index_col": "customerID"}),
    DataSet("Bank marketing", "bank/bank-full.csv.gz", "y", "accuracy", 0.893, pandas={"sep": ";"}),
    DataSet("SMS spam", "sms/SMSSpamCollection", "label", "accuracy", 0.97, "label,text",
            pandas={"sep": "\t", "quoting": csv.QUOTE_NONE}),
    DataSet("California housing", "housing/housing.csv.gz", "median_house_value", "R²", 0.67),
    DataSet("Red wine", "wine/winequality-red.csv", "quality", "RMSE", 0.68, pandas={"sep": ";"}),
]  # fmt: skip


def split(data, folder):
    """The published split, or else a seeded random fifth of the lines, byte for byte."""
    path = data_file(data.file)
    if data.test_file:
        return path, data_file(data.test_file)
    content = path.read_bytes()
    lines = (gzip.decompress(content) if path.suffix == ".gz" else content).splitlines(True)
    header = [] if data.columns else [lines.pop(0)]
    held = np.random.default_rng(0).permutation(len(lines)) % 5 == 0
    for name, part in (("train", ~held), ("test", held)):
        (folder / name).write_bytes(b"".join(header + [lines[i] for i in np.flatnonzero(part)]))
    return folder / "train", folder / "test"


def unlearnd(*arguments):
    command = [*UNLEARND, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def our_predictions(data, config, train, test, folder):
    columns = data.options.flags()
    with Deployment(folder / "service", "") as deployment:
        deployment.config.write_text(config, encoding="utf-8")
        service = deployment.start()
        unlearnd("add", "m", train, "--url", service.url, *columns)
        output = unlearnd("predict", "m", test, "--url", service.url, *columns)
    return pd.read_csv(io.StringIO(output))["prediction"]


def instability(data, config, train, test):
    """The mean and the worst, over pairs of releases, of how far held-out predictions move."""
    model = parse_config(config).models["m"]
    learner, encoder = build_learner(model), Encoder(model.columns, model.label)

    def examples(path):
        with open_table(path, data.options, needed_columns(model)) as table:
            return [learner.encode(row.record) for row in read_rows(table, model)]

    records = {number.to_bytes(16): each for number, each in enumerate(examples(train))}
    learner.apply(records)
    X, y = encoder.stack(examples(test))
    predictions = []
    for _ in range(RELEASES):
        learner.apply({bytes(16): records[bytes(16)]})  # the same data, and fresh noise
        scores = X @ np.array(learner.release()).T
        if model.label.classes:
            predictions.append(scores.argmax(axis=1) if scores.ndim > 1 else scores > 0)
        else:
            predictions.append(encoder.decode(scores) / encoder.decode(y).std())
    pairs = combinations(predictions, 2)
    moves = [np.mean(a != b if model.label.classes else abs(a - b)) for a, b in pairs]
    what = "share that flip" if model.label.classes else "mean move ÷ the label's deviation"
    return what, f"{np.mean(moves):.2%}", f"{max(moves):.2%}"


def load(data, path):
    frame = pd.read_csv(path, names=data.columns and data.columns.split(","), **data.pandas)
    y = frame.pop(data.label)
    return frame, y.str.rstrip(".") if data.measure == "accuracy" else y


def peers(data, X):
    """Standardised numbers, one-hot categories and TF-IDF words, into each kind of model."""
    numbers = list(X.select_dtypes("number"))
    categories = [name for name in X if name not in [*numbers, "text"]]

    def encoder(dense):
        words = TfidfVectorizer(max_features=1000 if dense else None)
        return make_column_transformer(
            (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
            (OneHotEncoder(handle_unknown="ignore"), categories),
            *([(words, "text")] if "text" in X else []),
            sparse_threshold=0 if dense else 0.3,
        )

    strengths = 10.0 ** np.arange(-2, 5)
    if data.measure == "accuracy":
        linear, grid = linear_model.LogisticRegression(max_iter=1000), {"C": strengths}
        boosting = ensemble.HistGradientBoostingClassifier(random_state=0)
    else:
        linear, grid = linear_model.Ridge(), {"alpha": strengths}
        boosting = ensemble.HistGradientBoostingRegressor(random_state=0)
    tuned = GridSearchCV(linear, grid, cv=KFold(3, shuffle=True, random_state=0))
    return make_pipeline(encoder(dense=False), tuned), make_pipeline(encoder(dense=True), boosting)


def print_table(head, rows):
    print("|", " | ".join(head), "|")
    print("|---" * len(head) + "|")
    for row in rows:
        print("|", " | ".join(row), "|")


def main():
    rows, moves, missed = [], [], False
    for data in DATA_SETS:
        with tempfile.TemporaryDirectory() as name:
            train, test = split(data, Path(name))
            naming = ["--label", data.label, "--name", "m"]
            config = unlearnd("init", train, *naming, "-o", "-", *data.options.flags())
            predictions = [our_predictions(data, config, train, test, Path(name))]
            moves.append([data.name, *instability(data, config, train, test)])
            (X, y), (X_test, y_test) = load(data, train), load(data, test)
        predictions += [peer.fit(X, y).predict(X_test) for peer in peers(data, X)]
        predictions.append([y.mode()[0] if data.measure == "accuracy" else y.mean()] * len(y_test))
        measure, form, sign = MEASURES[data.measure]
        scores = [measure(y_test, guess) for guess in predictions]
        missed |= sign * scores[0] < sign * data.target
        rows.append([data.name, data.measure, *(f"{score:z{form}}" for score in scores)])
    models = ["unlearnd", "Tuned linear model", "Gradient boosting", "Constant guess"]
    print_table(["Data", "Measure", *models], rows)
    print()
    print_table(["Data", "Predictions, between two releases", "Mean", "Worst"], moves)
    sys.exit(missed)


if __name__ == "__main__":
    main()
