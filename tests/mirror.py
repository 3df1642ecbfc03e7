"""Simulated files in the public datasets' layouts, and a server for them on 127.0.0.1."""

import gzip
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd

from poicore.data.demo import demo_table

CITY = demo_table(people=6, weeks=2)
NEW_YORK = (-74.3, 40.5, -73.7, 40.9)


def snap_file(table=CITY):
    """The city, its copy in Chicago, and Brightkite's rows at 0,0 and with empty cells."""
    rows = table.assign(time=(table["time"] + pd.Timedelta(hours=4)).dt.strftime("%Y-%m-%dT%H:%M:%SZ"))
    rows["poi"] = pd.factorize(rows["poi"])[0].astype(str)
    moved = rows.assign(user="c" + rows["user"], poi="c" + rows["poi"], lat=rows["lat"] + 1.1, lon=rows["lon"] - 13.8)
    both = pd.concat([rows, moved])[["user", "time", "lat", "lon", "poi"]][::-1]
    text = both.to_csv(sep="\t", header=False, index=False) + "7\t2024-04-02T10:00:00Z\t0.0\t0.0\t00\n7\t\t\t\t\n"
    return gzip.compress(text.encode())


def steps_file(table=CITY):
    """The first row has no coordinates, and the city's own coordinates are not the POI's."""
    columns = {
        "trail_id": "2018_" + table["user"] + table["time"].dt.strftime("%j"),
        "user_id": table["user"],
        "venue_id": table["poi"],
        "latitude": table["lat"][1:],
        "longitude": table["lon"][1:],
        "name": table["name"],
        "address": "1 Main St, Floor 2",
        "venue_category": table["category"],
        "venue_category_id": "4bf58dd8",
        "venue_category_id_code": 1,
        "venue_city": "City",
        "venue_city_latitude": 40.0,
        "venue_city_longitude": -74.0,
        "venue_country": "US",
        "timestamp": table["time"],
    }
    return pd.DataFrame(columns).to_csv(index=False).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        answer = self.server.files.get(self.path[1:], (404, {}, b""))
        status, headers, body = (200, {}, answer) if isinstance(answer, bytes) else answer
        self.send_response(status)
        for header, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(header, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def mirroring(monkeypatch):
    """A mirror whose `files` map names to bytes, or to a status, headers and a body. `asked` lists its requests."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.asked, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("POICORE_DATA_MIRROR", f"{server.url}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
