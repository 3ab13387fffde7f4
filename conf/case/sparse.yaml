# A playlist from seeds without metadata, in a library that has little.
defaults: [_playlist, _self_]

type: playlist_fixture
library: sparse
seed_items: [1, 2]
