# A library of one artist, so the cap leaves the list short.
defaults: [_playlist, _self_]

type: playlist_fixture
library: one_artist
seed_items: [1]
limit: 8
