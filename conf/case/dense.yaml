# A playlist from 120 tracks in six clusters, with every signal present.
defaults: [_playlist, _self_]

type: playlist_fixture
library: dense
seed_items: [1, 7]
