"""The keywords of `effect` for each table of `banditlab.effects.simulators`."""

X = {"covariates": "x*"}
TEST = {"treatment": "variant", "outcome": "spend", "randomised": True}
CLICKS = {"treatment": "recommender", "outcome": "click", "covariates": ["activity", "device"]}
IV = {"treatment": "position", "outcome": "seconds", "instruments": "test_*"}
RD = {"outcome": "sales", "running": "margin", "cutoff": 0}
DID = {"treatment": "launched", "outcome": "orders", "unit": "city", "time": "week"}
ONE = {"treatment": "campaign", "outcome": "signups", "unit": "market", "time": "day"}
DOOR = {"treatment": "visits", "outcome": "clicks", "direct": "direct"}
DOOR |= {"unit": "pair", "time": "day"}
SHOP = {"treatment": "item", "outcome": "chosen", "unit": "visit", "price": "price"}
SHOP |= {"covariates": "rating"}
