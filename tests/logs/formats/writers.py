"""One seeded set of events, and plain writers that spell it in each format."""

import json
from dataclasses import dataclass

import numpy as np
import polars as pl

from replay.logs.formats import open_sources
from replay.logs.formats.source import FAULT, IGNORED
from replay.logs.needs import Kind, Needs

ACTIONS = 6


@dataclass
class Event:
    age: float
    device: str
    ads: list[int]  # Numbered from 1.
    shown: int
    propensity: float
    click: int

    @property
    def others(self):
        return [ad for ad in self.ads if ad != self.shown]


def make_events(count, seed=0):
    random = np.random.default_rng(seed)
    events = []
    for _ in range(count):
        ads = (random.permutation(ACTIONS)[: random.integers(2, 5)] + 1).tolist()
        shown, propensity = int(random.choice(ads)), float(random.choice([0.125, 0.25, 0.5]))
        click = int(random.random() < shown / 10)
        events.append(
            Event(
                float(random.integers(1, 99)) / 4, str(random.choice(["phone", "café"])), ads, shown, propensity, click
            )
        )
    return events


def table(events):
    return pl.DataFrame(
        {
            "age": [event.age for event in events],
            "device": [event.device for event in events],
            "pool": ["|".join(map(str, event.ads)) for event in events],
            "action": [event.shown for event in events],
            "propensity": [event.propensity for event in events],
            "click": [event.click for event in events],
        }
    )


def cb(event, _):
    labels = [f"{ad}:{-event.click}:{event.propensity}" if ad == event.shown else str(ad) for ad in event.ads]
    return f"{' '.join(labels)} |user age:{event.age} device={event.device}\n"


def cb_adf(event, _):
    label = f"0:{-event.click}:{event.propensity} "
    lines = [f"{label * (ad == event.shown)}'{ad} |ad price:{ad / 2}\n" for ad in event.ads]
    return f"shared |user age:{event.age} device={event.device}\n{''.join(lines)}\n"


def dsjson(event, number):
    index = event.ads.index(event.shown)
    record = {
        "_label_cost": -event.click,
        "_label_probability": event.propensity,
        "_label_Action": index + 1,
        "_labelIndex": index,
        "Timestamp": f"2024-03-01T00:{number // 60 % 60:02d}:{number % 60:02d}.0000000Z",
        "a": [index + 1] + [place + 1 for place in range(len(event.ads)) if place != index],
        "c": {
            "user": {"age": event.age, "device": event.device},
            "_multi": [{"_tag": str(ad), "ad": {"price": ad / 2}} for ad in event.ads],
        },
        "p": [event.propensity] + [(1 - event.propensity) / len(event.others)] * len(event.others),
    }
    return json.dumps(record) + "\n"


def criteo(event, number, slots=1):
    header = f"example {number}: 9c1e {event.click} {event.propensity} {slots} {len(event.ads)}"
    header += f" 1:300 2:{event.age} 3:4\n"
    clicks = [event.click] + [0] * len(event.others)
    ads = [event.shown, *event.others]
    return header + "".join(f"{click} exid:{number} 11:{ad}\n" for click, ad in zip(clicks, ads, strict=True))


def criteo_challenge(event, number):
    label = f"|l 0.001 |p {1 / event.propensity}" if event.click else f"|l 0.999 |p {10 / event.propensity}"
    labels = [label] + [""] * len(event.others)
    ads = [event.shown, *event.others]
    return "".join(f"{number} {label}|f 0:300 1:250 1{ad}:1\n" for label, ad in zip(labels, ads, strict=True))


def yahoo(event, number):
    pool = "".join(f" |{ad} 2:{ad / 2} 1:1.0" for ad in event.ads)
    return f"{1241200000 + number} {event.shown} {event.click} |user 2:{event.age} 1:1.0{pool}\n"


def shown_in(event):
    """As a page, of one slot or more. Each slot has the event's propensity and its click."""
    return [event.shown, *event.others][: len(event.ads) - 1]


def ccb(event, _):
    actions = "".join(f"ccb action '{ad} |ad price:{ad / 2}\n" for ad in event.ads)
    labels = [f"{event.ads.index(ad)}:{-event.click}:{event.propensity}" for ad in shown_in(event)]
    slots = "".join(f"ccb slot {label} |slot width:{place + 1}\n" for place, label in enumerate(labels))
    return f"ccb shared |user age:{event.age} device={event.device}\n{actions}{slots}\n"


def slates(event, _):
    shown = shown_in(event)
    actions = "".join(
        f"slates action {slot} |ad id={ad} slot={slot}\n" for ad in event.ads for slot in range(len(shown))
    )
    slots = "".join(f"slates slot {event.ads.index(ad)}:{event.propensity} |\n" for ad in shown)
    return f"slates shared {-event.click} |user age:{event.age} device={event.device}\n{actions}{slots}\n"


def ccb_dsjson(event, _):
    shown = shown_in(event)
    outcomes = [{"_label_cost": -event.click, "_a": [event.ads.index(ad)], "_p": [event.propensity]} for ad in shown]
    context = {
        "user": {"age": event.age, "device": event.device},
        "_multi": [{"_tag": str(ad), "ad": {"price": ad / 2}} for ad in event.ads],
        "_slots": [{"slot": {"width": place + 1}} for place in range(len(shown))],
    }
    return json.dumps({"c": context, "_outcomes": outcomes}) + "\n"


def slates_dsjson(event, _):
    shown = shown_in(event)
    context = {
        "user": {"age": event.age, "device": event.device},
        "_multi": [{"_slot_id": slot, "id": str(ad)} for ad in event.ads for slot in range(len(shown))],
        "_slots": [{}] * len(shown),
    }
    outcomes = [{"_a": [event.ads.index(ad)], "_p": [event.propensity]} for ad in shown]
    return json.dumps({"_label_cost": -event.click, "_outcomes": outcomes, "c": context}) + "\n"


def criteo_pages(event, number):
    return criteo(event, number, len(shown_in(event)))


PAGES = {write.__name__: write for write in (ccb, slates, ccb_dsjson, slates_dsjson, criteo_pages)}
TEXT = {write.__name__: write for write in (cb, cb_adf, dsjson, criteo, criteo_challenge, yahoo)} | PAGES
TABLES = {
    "csv": pl.DataFrame.write_csv,
    "jsonl": pl.DataFrame.write_ndjson,
    "parquet": pl.DataFrame.write_parquet,
    "arrow": pl.DataFrame.write_ipc,
}
FORMATS = [*TABLES, *TEXT]
LINE_FORMATS = ["csv", "jsonl", *TEXT]


def write_log(folder, format, events):
    """The file has no suffix, so only its content can tell its format."""
    path = folder / f"log-{FORMATS.index(format)}"
    if format in TABLES:
        TABLES[format](table(events), path)
    else:
        path.write_bytes("".join(TEXT[format](event, number) for number, event in enumerate(events)).encode())
    return path


def flags(format):
    """What a user has to say."""
    return {"candidates": "pool", "context": "age,device"} if format in TABLES else {}


def saved(folder, content, name="log"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(path, columns=None, format=None):
    """A source's frames as one, always with the columns FAULT and IGNORED."""
    (source,) = open_sources(path, format)
    blank = pl.DataFrame(schema={FAULT: pl.String, IGNORED: pl.String})
    return pl.concat([*source.frames(columns or list(source.schema)), blank], how="diagonal")


def named(cell):
    """A sparse cell as a dictionary, in which repeats add up."""
    found = {}
    for feature in cell:
        found[feature["name"]] = found.get(feature["name"], 0) + feature["value"]
    return found


def slot_rows(log, *others):
    """The action, propensity and outcome of each valid row, with its slot and those other columns as text."""
    names = [log.roles.slot, *others]

    def rows(batch):
        outcomes = batch.reward if log.roles.higher_is_better else -batch.reward
        cells = (batch.column(name, Kind.CATEGORY).cast(pl.String) for name in names)
        return list(
            zip(batch.action.cast(pl.String), batch.propensity.tolist(), outcomes.tolist(), *cells, strict=True)
        )

    return [row for each in log.map(rows, Needs.of(names, Kind.CATEGORY)) for row in each]


def uniform_ips(data, **options):
    """The uniform policy's IPS value through the whole product, with the counts of rows read and skipped."""
    import replay

    result = replay.evaluate(replay.scan(data, **options), {"uniform": replay.Uniform()}).to_dict()
    return result["policies"][0]["estimates"]["ips"], result["rows"], result["skipped"]
