"""Criteo's two counterfactual layouts: the 2016 test-bed, and the 2017 ad placement challenge.

Both kept one unclicked impression in ten, and both list what was shown first.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np
import polars as pl

from replay.arrays import Json, draws_at, owners
from replay.logs.formats import streams
from replay.logs.formats.events import BANNER, Causes, EventSource, EventsWithCandidates, Mask, count_in, standard
from replay.logs.formats.pages import SLOT, PageEvents, page_options
from replay.logs.formats.parsing import arrow, vw_features
from replay.logs.formats.parsing.ids import candidate_ids
from replay.logs.formats.parsing.scalars import BAR, Offsets
from replay.logs.formats.parsing.spans import Spans
from replay.logs.formats.source import Source
from replay.logs.roles import OF_PAGE

UNCLICKED_WEIGHT = 10
_COLUMNS = standard("action", "propensity", "click", "weight", "features", "candidates", "candidate_features")
_CLICK_LOSS, _NO_CLICK_LOSS = 0.001, 0.999
_SEVERAL_SLOTS = re.compile(rb"example +(?:\S+ +){4}(?:[2-9]|[1-9]\d+) ")
_HEAD_BYTES = 1 << 20


class CriteoEvents(EventsWithCandidates):
    click: np.ndarray

    def offer(self, products: Spans, offsets: Offsets, impressions: pl.Series) -> None:
        """Shuffle each impression's products, or a policy that breaks ties by position would see the answer."""
        counts = np.diff(offsets)
        owner = owners(counts)
        # Seeded by the impression's id, so that neither blocks nor files change the order.
        seeds = impressions.str.tail(15).cast(pl.UInt64, strict=False).fill_null(0).to_numpy()
        places = (np.arange(len(owner)) - offsets[owner]).astype(np.uint64)
        order = np.lexsort((draws_at(seeds[owner] * np.uint64(1 << 16) + places, 0, "shuffle"), owner))
        self.products, self.offsets = products[order], offsets
        self.shuffled = np.append(np.argsort(order), -1)  # Where each product has gone.
        self.chosen = np.where(counts > 0, self.shuffled[offsets[:-1]], -1)

    @property
    def weight(self) -> np.ndarray:
        return np.where(self.click == 1, 1.0, UNCLICKED_WEIGHT)

    def find_ids(self) -> pl.Series:
        return candidate_ids(self.products.where(np.False_), self.products, self.offsets)


class TestBedEvents(CriteoEvents):
    """`example ID: HASH CLICKED PROPENSITY SLOTS CANDIDATES features`, then `CLICKED exid:ID features` for each."""

    def __init__(self, data: bytes) -> None:
        lines, numbers = Spans.filled_lines(data)
        header = lines.starts_with(b"example ")
        starts = _starts(header)
        self.line, self.headed = numbers[starts], header[starts]
        _, name, _, click, propensity, slots, count, self.display = lines[starts].words(7)
        self.click, self.propensity = click.numbers(), propensity.numbers()
        self.slots, self.count = slots.numbers(), count.numbers()
        self.labelled = np.ones(len(starts), bool)
        self.names = name.strings().str.strip_suffix(":")
        self.clicks, self.owners, products = lines[~header].words(2)
        self.offer(products, np.searchsorted(np.flatnonzero(~header), np.append(starts, len(lines))), self.names)

    @property
    def features(self) -> pl.Series:
        return vw_features.features(self.display, magnitudes=2)

    def find_features(self) -> pl.Series:
        return vw_features.features(self.products, magnitudes=0)

    @property
    def shown_lines(self) -> Offsets:
        """Among the products' lines."""
        return self.offsets[:-1]

    @property
    def product_click(self) -> np.ndarray:
        return np.append(self.clicks.numbers(), np.nan)[self.shown_lines]

    @cached_property
    def has_slots(self) -> Mask:
        """Whether the header gives a number of slots that its candidates can fill."""
        return self.headed & (self.slots >= 1) & (self.slots <= self.count) & (self.slots == np.floor(self.slots))

    def unsupported(self) -> Causes:
        return {BANNER: self.has_slots & (self.slots > 1)}

    def faults(self) -> Causes:
        counts = np.diff(self.offsets)
        strays = self.owners.strings() != ("exid:" + self.names).gather(owners(counts))
        return {
            "the header gives more slots than candidates": self.headed & (self.slots > self.count) & (counts > 0),
            "the header is not 'example ID: HASH CLICKED PROPENSITY SLOTS CANDIDATES'": (
                ~self.has_slots | ~np.isin(self.click, (0, 1))
            ),
            "the candidate lines are not as many as the header says": counts != self.count,
            "a candidate line does not carry its impression's exid": count_in(self.offsets, strays.to_numpy()) > 0,
            **super().faults(),
        }


class BannerEvents(TestBedEvents, PageEvents):
    """The first SLOTS products were shown, in that order. The propensity and the click are the whole banner's."""

    of_slots = PageEvents.of_slots | {"product_click"}

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        slots = np.where(self.has_slots, np.minimum(self.slots, np.diff(self.offsets)), 0)
        self.slot_offsets = arrow.offsets_of(slots.astype(np.int64))
        self.chosen = self.shuffled[self.shown_lines]

    @property
    def shown_lines(self) -> Offsets:
        return self.offsets[self.page] + self.slot - 1

    def unsupported(self) -> Causes:
        return {}

    def faults(self) -> Causes:
        return super().faults() | self.page_faults()


class ChallengeEvents(CriteoEvents):
    """`ID |l LOSS |p INVERSE|f features` for the shown product, then `ID |f features` for each of the others."""

    def __init__(self, data: bytes) -> None:
        lines, numbers = Spans.filled_lines(data)
        name, rest = lines.cut(BAR)
        names = name.words(1)[0].strings()
        starts = _starts(names.ne_missing(names.shift()).to_numpy())
        self.line = numbers[starts]
        self.has_label = rest.starts_with(b"l ")
        loss, after_loss = rest.cut(BAR)
        inverse, after_inverse = after_loss.cut(BAR)
        self.labelled = self.has_label[starts]
        self.loss = loss[starts].words(2)[1].numbers()
        self.click = (self.loss == _CLICK_LOSS).astype(float)
        with np.errstate(divide="ignore", over="ignore"):  # The stored inverse includes the factor for sampling.
            self.propensity = self.weight / inverse[starts].words(2)[1].numbers()

        mark, described = after_inverse.where(self.has_label, rest).words(1)
        self.sound = mark.equals(b"f") & (inverse.starts_with(b"p ") | ~self.has_label)
        first, second, products = described.words(2)
        products = products.where(first.starts_with(b"0:") & second.starts_with(b"1:"), described)
        self.display = Spans(lines.text, described.start, products.start)[starts]
        self.offer(products, np.append(starts, len(lines)), names.gather(starts))

    @property
    def features(self) -> pl.Series:
        return vw_features.features(self.display)

    def find_features(self) -> pl.Series:
        return vw_features.features(self.products)

    def faults(self) -> Causes:
        return {
            "a line is not 'ID |l LOSS |p INVERSE|f features' or 'ID |f features'": count_in(self.offsets, ~self.sound)
            > 0,
            "a line other than the impression's first has a label": count_in(self.offsets, self.has_label)
            > self.labelled,
            f"the loss is neither {_CLICK_LOSS} nor {_NO_CLICK_LOSS}": (
                self.labelled & ~np.isin(self.loss, (_CLICK_LOSS, _NO_CLICK_LOSS))
            ),
            **super().faults(),
        }


def _starts(opens: Mask) -> Offsets:
    """The lines that open an impression, which the first does in any case."""
    return np.flatnonzero(opens | (np.arange(len(opens)) == 0))


class TestBed(EventSource):
    """A log of pages only if its head has a banner with several slots. Otherwise no slot joins its context."""

    format = "criteo"
    columns: ClassVar = {**_COLUMNS, "product_click": pl.Float64(), **SLOT}

    @cached_property
    def is_paged(self) -> bool:
        return bool(_SEVERAL_SLOTS.search(streams.head(self.path, _HEAD_BYTES)))

    def following(self, first: Source) -> None:
        if isinstance(first, TestBed):
            self.is_paged = first.is_paged

    def stored_schema(self) -> Mapping[str, pl.DataType]:
        return {name: dtype for name, dtype in self.columns.items() if self.is_paged or name not in SLOT}

    @property
    def options(self) -> Json:
        return super().options | (page_options(OF_PAGE, "click") if self.is_paged else {})

    def events(self, data: bytes, columns: Sequence[str]) -> TestBedEvents:
        return BannerEvents(data) if self.is_paged else TestBedEvents(data)

    def whole_records(self, data: bytes) -> int:
        return data.rfind(b"\nexample ") + 1


class Banners(TestBed):
    format = "criteo_pages"
    is_paged = True


class Challenge(EventSource):
    format = "criteo_challenge"
    columns = _COLUMNS

    def events(self, data: bytes, columns: Sequence[str]) -> ChallengeEvents:
        return ChallengeEvents(data)

    def whole_records(self, data: bytes) -> int:
        end, last = len(data), None
        while end:
            start = data.rfind(b"\n", 0, end - 1) + 1
            name = data[start:end].partition(b"|")[0].strip()
            if name and last and name != last:
                break
            end, last = start, name or last
        return end
