# A year window that holds none of the seed's nearest vectors.
defaults: [_playlist, _self_]

type: playlist_fixture
library: two_eras
seed_items: [1]
limit: 5
year_min: 2000
year_max: 2002
