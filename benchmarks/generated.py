"""Simulated check-ins at any size: people revisit a few POIs near home, and POIs are long-tailed."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd


def checkins(rows: int, users: int, pois: int, cities: int = 1, longest: int = 0, seed: int = 0) -> pd.DataFrame:
    """Every user and every POI occurs. With `longest`, user 0 has about that many check-ins."""
    rng = np.random.default_rng(seed)
    centres = np.vstack([[40.73, -73.95], rng.uniform([-35, -120], [55, 140], (cities - 1, 2))])
    # POIs with close numbers lie close together: they run along short strips of their city.
    city, strip = np.arange(pois) * cities // pois, np.arange(pois) // 200
    where = centres[city] + rng.normal(0, 0.06, (strip[-1] + 1, 2))[strip] + rng.normal(0, 0.006, (pois, 2))
    activity = rng.lognormal(0, 0.8, users)
    activity[0] = activity.sum() * longest / (rows - longest - users) or activity[0]
    user = rng.permutation(np.r_[np.arange(users), rng.choice(users, rows - users, p=activity / activity.sum())])
    homes = rng.integers(pois // 200 + 1, size=users) * 200 + rng.integers(5, size=users)
    poi = (homes[user] + np.minimum(rng.zipf(1.5, rows), 199) * (1 + user % 3)) % pois
    poi[:pois] = np.arange(pois)
    table = pd.DataFrame({"user": user, "poi": poi, "lat": where[poi, 0].round(7), "lon": where[poi, 1].round(7)})
    time = np.datetime64("2012-04-03T00:00:00") + rng.integers(300 * 86_400, size=rows).astype("timedelta64[s]")
    return table.assign(time=time, category=pd.Categorical.from_codes(poi % 200, [f"Kind {n}" for n in range(200)]))


def write_snap(table: pd.DataFrame, path: Path) -> None:
    stamps = np.datetime_as_string(table["time"].to_numpy(), "s", "UTC")
    table.assign(time=stamps)[["user", "time", "lat", "lon", "poi"]].to_csv(path, sep="\t", header=False, index=False)


def write_tsmc_zip(path: Path, rows: int = 227_428, users: int = 1_083, pois: int = 38_333) -> None:
    """Shaped like Foursquare's TSMC2014 download: a readme and two cities, in Latin-1, with tabs and no header."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("dataset_tsmc2014/dataset_TSMC2014_readme.txt", "Simulated check-ins.")
        for city, table in (("NYC", checkins(rows, users, pois)), ("TKY", checkins(900, 20, 300, seed=1))):
            columns = {
                "user": table["user"],
                "venue": table["poi"].map("4b{:022x}".format),
                "category id": table["category"].cat.codes.map("4c{:022x}".format),
                "category": table["category"].cat.rename_categories({"Kind 1": "Café"}),
                "lat": table["lat"],
                "lon": table["lon"],
                "offset": -240,
                "time": table["time"].dt.strftime("%a %b %d %H:%M:%S +0000 %Y"),
            }
            text = pd.DataFrame(columns).to_csv(sep="\t", header=False, index=False)
            archive.writestr(f"dataset_tsmc2014/dataset_TSMC2014_{city}.txt", text.encode("latin-1"))
