"""What a table must say of its figures: on which data, by which protocol and at which budget they were measured."""

from collections.abc import Iterable
from typing import Any

from rawvid.benchmark.report.summaries import Results


def origin(results: Results, condition: str) -> str:
    """In a comparison, each condition has that of the run that it came from."""
    if own := results["conditions"][condition].get("origin"):
        return own
    if results["tested_on_sample"] or results.get("tested_on_clips"):
        return "sample data" if results["tested_on_sample"] else "clips"
    departs = any(other.get("departures") for other in results["conditions"].values())
    return "measured, off protocol" if departs else "measured"


def protocol_of(results: Results, condition: str) -> dict[str, Any]:
    return results["conditions"][condition].get("protocol") or results["protocol"]


def protocol_definitions(results: Results) -> list[str]:
    labels: dict[str, list[str]] = {}
    descriptions = {}
    for name, condition in results["conditions"].items():
        protocol = protocol_of(results, name)
        labels.setdefault(protocol["name"], []).append(condition["label"])
        descriptions[protocol["name"]] = protocol["description"]
    scope = {name: f", for {', '.join(own)}" if len(labels) > 1 else "" for name, own in labels.items()}
    return [f"Protocol {name}{scope[name]}: {text}" for name, text in descriptions.items()]


_CAVEATS = {
    "departures": ("departs from the paper's protocol", "depart from the paper's protocol"),
    "assumptions": (
        "rests on our guesses, where the paper is silent",
        "rest on our guesses, where the paper is silent",
    ),
}


def caveats(conditions: list[dict[str, Any]]) -> list[str]:
    """What keeps the figures from being the paper's experiment. What several conditions share is said once."""
    notes = []
    for key, (one, several) in _CAVEATS.items():
        alike: dict[tuple[str, ...], list[str]] = {}
        for item in dict.fromkeys(item for condition in conditions for item in condition.get(key, ())):
            labels = tuple(condition["label"] for condition in conditions if item in condition.get(key, ()))
            alike.setdefault(labels, []).append(item)
        for labels, items in alike.items():
            subject = "All conditions" if 1 < len(labels) == len(conditions) else " and ".join(labels)
            notes.append(f"{subject} {several if labels[1:] else one}: {'; '.join(items)}.")
    return notes


def divergences(results: Results, rows: Iterable[dict[str, Any]]) -> list[str]:
    """Which trainings of these rows diverged. One that serves several conditions is named once."""
    signs = dict.fromkeys(
        f"{results['methods'][row['method']]}, seed {row['seed']}, diverged: {row['diverged']}."
        for row in rows
        if row.get("diverged")
    )
    remedy = "Lower the learning rate (train.lr, train.pretrain_lr or the method's lr), or mend the objective."
    return [*signs, remedy] if signs else []


def budget(results: Results) -> str:
    if "runs" in results:
        alike: dict[str, list[str]] = {}
        for name, run in results["runs"].items():
            alike.setdefault(run["budget"], []).append(name)
        return " ".join(f"{', '.join(names)}: " * (len(alike) > 1) + text for text, names in alike.items())
    config = results["config"]
    subset = ", on a subset of the data" if any(config["subset"].values()) and not results["tested_on_sample"] else ""
    spread = "; mean ± standard deviation" if len(set(config["seeds"])) > 1 else ""
    smoke = " So few steps only check that it runs: the scores mean nothing." * (results["profile"] == "smoke")
    return f"Profile {results['profile']}{subset}; seed(s) {', '.join(map(str, config['seeds']))}{spread}.{smoke}"


def residual_note(results: Results) -> str | None:
    rows = (row for row in results["rows"] if row.get("backbone", {}).get("residual") is True)
    labels = ", ".join(dict.fromkeys(results["conditions"][row["condition"]]["label"] for row in rows))
    return f"{labels}: UDVD is residual, unlike the paper's; the manual says what quick changes." if labels else None
