"""Each part has `measure(options)`, which yields records, and `rows(records)` for its table.

A record's `case` is a list that tells it from the part's others. `NAMES` are those for --only.
"""

from parts import features, fits, growth, peers, routes, scaling, small, svd, write

PARTS = {
    part.__name__.removeprefix("parts."): part
    for part in (fits, write, routes, small, svd, growth, scaling, features, peers)
}
