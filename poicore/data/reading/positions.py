"""The positions of check-ins that are not imported yet, from which a user chooses a region."""

import pandas as pd

from poicore.data.reading import values
from poicore.data.reading.columns import match_columns
from poicore.data.reading.options import ReadOptions
from poicore.data.reading.poi_table import PoiFile
from poicore.data.reading.tables import Tables


def positions(tables: Tables, options: ReadOptions) -> pd.DataFrame:
    """Return the lat and lon of each row that has usable ones."""
    found = []
    for table in tables.checkins:
        columns = match_columns(table, options.columns, ask=False)
        lat, lon = values.coordinates(table, columns, options.point_order)
        own = pd.DataFrame({"lat": lat, "lon": lon}, table.cells.index)
        if tables.pois:
            pois = PoiFile(tables.pois, match_columns(tables.pois, options.columns, pois=True, ask=False), options)
            own = pois.look_up(values.identifiers(values.field_cells(table, columns, "poi")))[["lat", "lon"]].fillna(
                own
            )
        found.append(own)
    rows = pd.concat(found, ignore_index=True)
    return rows[(rows["lat"].abs() <= 90) & (rows["lon"].abs() <= 180) & (rows != 0).any(axis=1)]
