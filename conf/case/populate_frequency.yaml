# Extending a playlist by the votes of its tracks.
defaults: [_playlist, _self_]

type: playlist_fixture
library: sparse
seed_items: [1, 2, 4]
mode: frequency
limit: 8
