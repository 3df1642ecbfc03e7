"""A simulated city: invented POIs in real neighbourhoods of New York, and people with weekly routines."""

from dataclasses import replace

import numpy as np
import pandas as pd

from poicore import geo
from poicore.data.dataset import Dataset
from poicore.data.reading.importer import read_checkins

# Each neighbourhood's centre, and whether people work there. Within 400 m of each centre there is only land.
_NEIGHBOURHOODS = {
    "Midtown": (40.7549, -73.9840, True),
    "Flatiron": (40.7410, -73.9897, True),
    "SoHo": (40.7233, -74.0010, True),
    "Financial District": (40.7085, -74.0095, True),
    "Downtown Brooklyn": (40.6925, -73.9860, True),
    "Long Island City": (40.7480, -73.9420, True),
    "Chelsea": (40.7465, -74.0000, False),
    "West Village": (40.7345, -74.0035, False),
    "East Village": (40.7270, -73.9840, False),
    "Upper West Side": (40.7870, -73.9754, False),
    "Upper East Side": (40.7736, -73.9566, False),
    "Harlem": (40.8100, -73.9470, False),
    "Astoria": (40.7644, -73.9235, False),
    "Sunnyside": (40.7433, -73.9196, False),
    "Greenpoint": (40.7280, -73.9500, False),
    "Williamsburg": (40.7120, -73.9560, False),
    "Fort Greene": (40.6880, -73.9720, False),
    "Park Slope": (40.6720, -73.9790, False),
}
_RADIUS_KM = 0.4
# For each category: how many POIs a neighbourhood has, and the words that end their names.
_KINDS = {
    "Home": (3, ("Apartments", "House", "Court")),
    "Office": (3, ("Studio", "Labs", "Works")),
    "Subway": (1, ("Station",)),
    "Café": (3, ("Café", "Coffee", "Espresso")),
    "Deli": (3, ("Deli", "Noodles", "Tacos")),
    "Restaurant": (4, ("Kitchen", "Bistro", "Trattoria", "Grill")),
    "Bar": (3, ("Tavern", "Taproom", "Lounge")),
    "Gym": (1, ("Gym", "Fitness")),
    "Grocery": (2, ("Market", "Grocer")),
    "Park": (1, ("Park", "Gardens")),
    "Shop": (2, ("Books", "Records", "Vintage")),
    "Culture": (1, ("Gallery", "Cinema", "Museum")),
}
_WORDS = (
    "Alder Amber Anchor Aspen Beacon Birch Bramble Cedar Cinder Clover Cobalt Compass Copper Cypress Ember Fable "
    "Fern Finch Flint Garnet Ginkgo Harbor Heron Indigo Juniper Kestrel Lantern Lark Linden Magnolia Maple Marigold "
    "Meadow Mulberry Nettle Onyx Orchid Otter Pebble Poppy Quartz Quill Saffron Sparrow Thistle Tulip Walnut Wren"
)
_FIRST_MONDAY = pd.Timestamp("2024-04-01")
_EXPLORE_PROBABILITY = 0.12
_SKIP_PROBABILITY = 0.05


def _pois(rng: np.random.Generator) -> pd.DataFrame:
    words = _WORDS.split()
    names = {
        kind: iter(rng.permutation([f"{word} {ending}" for word in words for ending in endings]))
        for kind, (_, endings) in _KINDS.items()
    }
    rows: list[tuple] = []
    for area, (lat, lon, has_offices) in _NEIGHBOURHOODS.items():
        for kind, (count, _) in _KINDS.items():
            for _ in range(0 if kind == ("Home" if has_offices else "Office") else count):
                reach, angle = _RADIUS_KM / 111.2 * np.sqrt(rng.random()), rng.uniform(0, 2 * np.pi)
                where = lat + reach * np.sin(angle), lon + reach * np.cos(angle) / np.cos(np.radians(lat))
                name = f"{area} Station" if kind == "Subway" else str(next(names[kind]))
                rows.append((f"p{len(rows):03}", name, kind, *np.round(where, 6), rng.lognormal(0, 0.7)))
    return pd.DataFrame(rows, columns=["poi", "name", "category", "lat", "lon", "appeal"])


class _City:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.pois = _pois(rng)
        lat, lon = self.pois["lat"].to_numpy(), self.pois["lon"].to_numpy()
        self.km = geo.haversine_km(lat[:, None], lon[:, None], lat, lon)
        self.appeal = {kind: (self.pois["appeal"] * (self.pois["category"] == kind)).to_numpy() for kind in _KINDS}

    def pick(self, kind: str, near: int, reach_km: float = 0.4) -> int:
        odds = self.appeal[kind] * np.exp(-self.km[near] / reach_km)
        return int(self.rng.choice(len(odds), p=odds / odds.sum()))


def _week(city: _City) -> list[list[tuple[float, int]]]:
    """Draw one person's usual week: for each day, a list of hours and POIs."""
    rng = city.rng
    home = city.pick("Home", 0, 1e3)
    work = city.pick("Office", home, 6)
    bar = city.pick("Bar", home, 3)
    start = rng.uniform(7, 8.5)
    morning = (start, city.pick(str(rng.choice(["Café", "Subway"])), home))
    lunches = [city.pick("Deli", work) for _ in range(rng.integers(1, 3))]
    gym, gym_days = city.pick("Gym", home), [(0, 2), (1, 3), (0, 1, 2, 3), ()][rng.integers(4)]
    grocery = city.pick("Grocery", home)
    lunches_out = rng.random() < 0.7
    night = (21.5, home)
    days = []
    for day in range(5):
        plan = [morning, (start + 1, work), *([(12.5, lunches[day % len(lunches)])] if lunches_out else [])]
        if day == 4:
            plan += [(19, city.pick("Restaurant", bar)), (21, bar), (23.2, home)]
        else:
            plan += [(18.5, gym), night] if day in gym_days else [night]
        days.append(plan)
    outing = city.pick("Culture", home, 4)
    days.append([(10, city.pick("Café", home)), (13, outing), (15.5, city.pick("Shop", outing)), night])
    days.append([(11, city.pick("Park", home, 1)), (16, grocery), night])
    return days


def demo_table(seed: int = 0, people: int = 48, weeks: int = 8) -> pd.DataFrame:
    """Simulate check-ins in local time, as a file would hold them."""
    rng = np.random.default_rng(seed)
    city = _City(rng)
    kinds = city.pois["category"].tolist()
    rows = []
    for person in range(people):
        week = _week(city)
        for day in range(7 * weeks):
            plan = week[day % 7]
            explore_probability = _EXPLORE_PROBABILITY * (2 if day % 7 > 4 else 1)
            for slot, (hour, poi) in enumerate(plan):
                if kinds[poi] not in ("Home", "Office", "Subway") and rng.random() < explore_probability:
                    poi = city.pick(kinds[poi], poi, 0.8)
                    # Sometimes the explored POI becomes part of the routine.
                    plan[slot] = (hour, poi) if rng.random() < 0.2 else plan[slot]
                if rng.random() > _SKIP_PROBABILITY:
                    rows.append((f"u{person + 1:02}", poi, round((24 * day + hour) * 60 + rng.normal(0, 12))))
    users, pois, minutes = zip(*rows, strict=True)
    table = city.pois.drop(columns="appeal").take(list(pois)).reset_index(drop=True)
    table.insert(0, "user", users)
    return table.assign(time=_FIRST_MONDAY + pd.to_timedelta(minutes, unit="min"))


def demo_dataset(name: str, seed: int = 0) -> Dataset:
    dataset = read_checkins([demo_table(seed)], name).dataset
    report = replace(dataset.report, notes=[f"Simulated from seed {seed}. No user or POI is real."])
    return replace(dataset, simulated=True, report=report)
