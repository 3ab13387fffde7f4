# A year window that holds no track.
defaults: [_playlist, _self_]

type: playlist_fixture
library: dense
seed_items: [1]
year_min: 2100
year_max: 2101
