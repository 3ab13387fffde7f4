# Extending a playlist from its mean profile, with a minimum score.
defaults: [_playlist, _self_]

type: playlist_fixture
library: dense
seed_items: [1, 7, 13]
mode: average
min_score: 0.55
