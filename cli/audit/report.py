"""The audit as one HTML page that needs no script and no other file."""

import re
from html import escape

import msgspec

from unlearnd.cli.audit import plots
from unlearnd.cli.audit.findings import Context, Finding, advice, duration, score, share
from unlearnd.cli.audit.verdict import Verdict
from unlearnd.cli.pages import render_page
from unlearnd.cli.pages.svg import gauge
from unlearnd.cli.terminal import count
from unlearnd.learning.audit.exactness import Exactness
from unlearnd.learning.audit.exposure import LINE_UP
from unlearnd.learning.audit.run import Audit
from unlearnd.schemas.config import Privacy


def render(
    context: Context, audit: Audit | Exactness, verdict: Verdict, findings: list[Finding]
) -> str:
    header = {"context": context, "verdict": verdict, "findings": findings, "with_code": _with_code}
    if isinstance(audit, Exactness):
        return render_page("audit/trees.html", **header)
    helpers = {"format": format, "duration": duration, "score": score, "share": share}
    return render_page(
        "audit/report.html",
        audit=audit,
        plots=plots,
        gauge=gauge,
        line_up=LINE_UP,
        advice=advice(context, audit),
        facts=_facts(context, audit),
        config=msgspec.json.format(msgspec.json.encode(context.config)).decode(),
        **header,
        **helpers,
    )


def _facts(context: Context, audit: Audit) -> dict[str, str]:
    config, privacy = context.config, context.config.privacy
    source = "OpenDP" if privacy else "the operating system"
    in_parts = f", in {config.parts} parts. All figures here are those of one whole model."
    return {
        "Data": f"{context.file}: {audit.records:,} of its {context.rows_read:,} rows",
        "Model": f"{config.loss} loss on {len(config.features):,} features",
        "Method": config.method + in_parts * (config.parts > 1),
        "Covers": "one release" if audit.distances.joint is None else "all later releases together",
        "Privacy": "none" if privacy is None else _budget(privacy),
        "Noise from": source if context.seed is None else f"the seed {context.seed}, not {source}",
        "Run by": f"unlearnd {context.version}, at {context.finished_at}",
    }


def _budget(privacy: Privacy) -> str:
    whom = "one record"
    if privacy.per_subject:
        whom = f"a person with up to {count(privacy.per_subject, 'record')}"
    releases = count(privacy.releases, "release")
    return f"ε = {privacy.epsilon:g} and δ = {privacy.delta:g} over {releases}, for {whom}"


def _with_code(text: str) -> str:
    return re.sub("`(.*?)`", r"<code>\1</code>", escape(text))
