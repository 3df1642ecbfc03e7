"""The icon for a POI's category, chosen by English keywords."""

import re
from collections.abc import Iterable
from functools import cache

from poicore.data.dataset import Dataset

NEUTRAL = "map-marker"
# The icons' names are those of Material Design Icons. A keyword is a whole word or phrase, singular or plural.
KEYWORDS = {
    "home": "home, residence, residence hall, residential building, apartment, housing, dorm",
    "briefcase": "office, coworking, factory, startup",
    "office-building": "building, convention center",
    "bank": "bank, government building, city hall, courthouse, embassy",
    "email": "post office",
    "school": "school, college, university, student, academic building, science building",
    "book-open-variant": "library, bookstore",
    "hospital-box": "hospital, medical, doctor's office, dentist's office, pharmacy, drugstore",
    "hands-pray": "church, synagogue, mosque, temple, shrine, spiritual",
    "bed": "hotel, motel, hostel",
    "subway-variant": "subway, metro",
    "train": "train, rail, tram",
    "bus": "bus",
    "airplane": "airport",
    "ferry": "ferry, harbor, marina, pier",
    "car": "parking, taxi, car, gas station, automotive shop",
    "road-variant": "road, highway",
    "bridge": "bridge",
    "city-variant": "city, neighborhood, plaza",
    "coffee": "café, cafe, caf, coffee, coffee shop, tea room",
    "glass-cocktail": "bar, pub, gastropub, brewery, winery, beer garden, nightclub, nightlife, lounge",
    "silverware-fork-knife": "restaurant, food, diner, steakhouse, joint, deli, breakfast, noodle, pizza, sandwich, "
    "burrito, taco, salad, soup, snack, cafeteria, juice bar",
    "cupcake": "bakery, donut shop, bagel shop, cupcake shop, dessert shop, ice cream shop",
    "cart": "grocery, grocery store, supermarket, market, convenience store, drink shop",
    "store": "shop, store, mall, boutique, flea market, garden center",
    "content-cut": "barbershop",
    "dumbbell": "gym, fitness, yoga",
    "run": "stadium, arena, athletic, sport, soccer, rink, racetrack, bowling",
    "tree": "park, garden, outdoors, playground, campground, lookout, trail, mountain, dog run",
    "waves": "beach, lake, river, pool",
    "drama-masks": "theater, theatre, performing arts, comedy, culture",
    "movie-open": "movie theater, cinema, multiplex",
    "music": "music, concert",
    "palette": "gallery, art museum",
    "pillar": "museum, monument, landmark, historic site",
    "ticket": "entertainment, arcade, casino, theme park, zoo, aquarium, pool hall",
    NEUTRAL: "funeral home, travel lounge",
}
_ICONS = {keyword: icon for icon, keywords in KEYWORDS.items() for keyword in keywords.split(", ")}
_KEYWORD = re.compile(rf"\b({'|'.join(sorted(_ICONS, key=len, reverse=True))})s?\b")


@cache
def icon_of(category: str) -> str:
    """Return a category's icon. The last keyword decides, as in English: a "Music Store" is a store."""
    found = _KEYWORD.findall(category.casefold().replace("_", " "))
    return _ICONS[found[-1]] if found else NEUTRAL


def icons_of(dataset: Dataset, pois: Iterable[str]) -> dict[str, str]:
    """Return each POI's icon, by id. There are none if the dataset has no categories, or none that is recognised."""
    if all(icon_of(category) == NEUTRAL for category in dataset.pois["category"].unique()):
        return {}
    places = dataset.places_by_id(pois)
    return {poi: icon_of(category) for poi, category in zip(places["poi"], places["category"], strict=True)}
