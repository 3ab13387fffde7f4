# One perfect style match, behind 61 partial ones.
defaults: [_playlist, _self_]

type: playlist_fixture
library: one_style
seed_items: [1]
limit: 1
weights: {sonic: 0, popularity: 0, style: 1, genre: 0, era: 0, novelty: 0}
